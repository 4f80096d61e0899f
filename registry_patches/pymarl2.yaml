# hijkzzz/pymarl2. common.yaml explains the format.
name: PyMARL2
recognise: # each of these files must hold its text
  src/run/run.py: def run_sequential
  src/learners/__init__.py: nq_learner
  src/envs/__init__.py: .starcraft
paths:
  RUN: src/run/run.py
  OTHER_RUNS: [src/run/per_run.py, src/run/on_off_run.py, src/run/dop_run.py]

edits:
  - file: src/envs/__init__.py
    reason: Other envs work without the StarCraft packages.
    replace: from .starcraft import StarCraft2Env
    add: StarCraft2Env = unsr.optional_env("sc2", "envs.starcraft", "StarCraft2Env")
    if_found: true

  - file: src/envs/__init__.py
    reason: Other envs work without pygame.
    replace: from .stag_hunt import StagHunt
    add: StagHunt = unsr.optional_env("stag_hunt", "envs.stag_hunt", "StagHunt")
    if_found: true

  - file: [src/run/run.py, src/run/per_run.py]
    reason: Only Qatten uses it; the next edit imports it there.
    replace: from smac.env import StarCraft2Env
    if_found: true

  - file: [src/run/run.py, src/run/per_run.py]
    reason: Other envs work without the StarCraft packages.
    before: sc_env = StarCraft2Env(**env_args)
    add: from smac.env import StarCraft2Env
    if_found: true

  - file: src/learners/dmaq_qatten_learner.py
    reason: QPLEX calls .cuda() outright, and so fails on a CPU.
    replace: cur_max_actions_onehot = th.zeros(cur_max_actions.squeeze(3).shape + (self.n_actions,)).cuda()
    add: cur_max_actions_onehot = th.zeros(cur_max_actions.squeeze(3).shape + (self.n_actions,), device=batch.device)
    if_found: true
