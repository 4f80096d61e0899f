# MPE's simple_spread, through PettingZoo's parallel API. Copy this file for another such env.
env: pettingzoo
env_args:
  map_name: simple_spread # names the results' folder
  module: mpe2.simple_spread_v4 # a module, or a file, with a parallel_env function
  options: { N: 3, max_cycles: 25 } # that function's arguments
  episode_limit: 25

layout:
  segments:
    - { name: own, kind: self, width: 4 } # velocity and position
    - { name: landmarks, kind: other, count: 3, width: 2 }
    - { name: allies, kind: ally, count: 2, width: 2 }
    - { name: messages, kind: self, width: 4 }

t_max: 2050000
test_nepisode: 32
test_interval: 10000
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
