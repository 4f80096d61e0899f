# tjuHaoXiaotian/pymarl3. common.yaml explains the format.
name: PyMARL3
recognise:
  src/run/run.py: def run_sequential
  src/envs/__init__.py: .smac_v1
paths:
  RUN: src/run/run.py

edits:
  - file: src/run/run.py
    reason: It waits for sacred's heartbeat, which the record no longer depends on.
    replace: time.sleep(10)
    if_found: true

  - file: src/run/run.py
    reason: The folder starts with the env's name, and an absolute path would lead out of the results.
    replace: args.log_model_dir = logdir
    add: args.log_model_dir = logdir.lstrip("/")
    if_found: true
