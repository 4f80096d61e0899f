# SMAC, for `unsr train` and `unsr layout`. A host uses its own file of this name.
env: sc2
env_args:
  map_name: 3m
  continuing_episode: False
  difficulty: "7"
  game_version: null
  step_mul: 8
  move_amount: 2
  obs_all_health: True
  obs_own_health: True
  obs_last_action: False
  obs_pathing_grid: False
  obs_terrain_height: False
  obs_timestep_number: False
  obs_instead_of_state: False
  state_last_action: True
  state_timestep_number: False
  reward_sparse: False
  reward_only_positive: True
  reward_negative_scale: 0.5
  reward_death_value: 10
  reward_win: 200
  reward_defeat: 0
  reward_scale: True
  reward_scale_rate: 20
  replay_dir: ""
  replay_prefix: ""

t_max: 2050000
