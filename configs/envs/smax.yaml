# SMAX, JaxMARL's game-free relative of SMAC, against its scripted enemy.
env: smax
env_args:
  map_name: 3m
  continuing_episode: False # running out of time is a defeat
  reward_scale: 10.0 # a win then returns 20, as in SMAC
  max_steps: 100
  see_enemy_actions: True
  walls_cause_death: True
  attack_mode: closest # the enemy's choice of target: closest or random

t_max: 2050000
test_nepisode: 32
test_interval: 10000
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
