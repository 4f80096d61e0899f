# SMACv2, with the settings of its paper. Maps are RACE_N_vs_M: protoss, terran or zerg, at
# 5_vs_5, 10_vs_10, 10_vs_11, 20_vs_20 or 20_vs_23.
env: sc2v2
env_args:
  map_name: protoss_5_vs_5
  continuing_episode: False
  difficulty: "7"
  game_version: null
  obs_own_pos: True
  obs_timestep_number: False
  use_unit_ranges: True
  min_attack_range: 2
  conic_fov: False
  num_fov_actions: 12
  prob_obs_enemy: 1.0
  action_mask: True
  replay_dir: ""
  replay_prefix: ""

t_max: 10050000
test_nepisode: 32
test_interval: 10000
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
