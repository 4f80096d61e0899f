# uoe-agents/epymarl. common.yaml explains the format.
name: EPyMARL
recognise:
  src/run.py: def run_sequential
  src/envs/__init__.py: .gymma
paths:
  RUN: src/run.py

edits:
  - file: src/main.py
    reason: Read 1e-3 as a number, and a file that was saved on Windows.
    replace: config_dict = yaml.load(f, Loader=yaml.FullLoader)
    add: config_dict = unsr.read_yaml(f.name)
    if_found: true

  - file: src/envs/__init__.py
    reason: Other envs work without SMAClite.
    replace: from .smaclite_wrapper import SMACliteWrapper
    add: SMACliteWrapper = unsr.optional_env("smaclite", "envs.smaclite_wrapper", "SMACliteWrapper")
    if_found: true
