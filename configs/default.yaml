# What `unsr train` starts from. A host has a default.yaml of its own, with the same keys.
env_args: {}
layout: null # for an env that does not know its own
seed: null # drawn at random, and recorded
t_max: 10000
test_nepisode: 32
test_interval: 10000
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000

use_cuda: True
use_tensorboard: False
local_results_path: results
checkpoint_path: ""
load_step: 0
evaluate: False
save_replay: False

gamma: 0.99
grad_norm_clip: 10
optim_alpha: 0.99 # RMSprop only
optim_eps: 0.00001 # RMSprop only
