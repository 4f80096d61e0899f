# oxwhirl/pymarl. common.yaml explains the format.
name: PyMARL
recognise:
  src/run.py: def run_sequential
  src/envs/__init__.py: from smac.env import
paths:
  RUN: src/run.py

edits:
  - file: src/envs/__init__.py
    reason: Other envs work without the StarCraft packages. MultiAgentEnv is only an annotation.
    replace: from smac.env import MultiAgentEnv, StarCraft2Env
    add: MultiAgentEnv, StarCraft2Env = object, unsr.optional_env("sc2", "smac.env", "StarCraft2Env")
    if_found: true
