# SMAClite: SMAC's maps without the game.
env: smaclite
env_args:
  map_name: 2s3z
  continuing_episode: False # running out of time is a defeat
  time_limit: null # SMAC's limit for the map
  use_cpp_rvo2: False

t_max: 2050000
test_nepisode: 32
test_interval: 10000
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
