# UNSR, with the schedule that PyMARL2 proved on SMAC. t_max is left to the env's file.
name: unsr
mac: unsr_agent
learner: unsr_learner

# Agent
encoder: transformer
head: flat
head_args: {}
token_dim: 32
attention_heads: 2
mlp_dim: 64
blocks: 2
unit_state_dim: 64 # the width of Z
rnn_hidden_dim: 64 # for encoder: gru
obs_last_action: True
obs_agent_id: True
mask_unseen: True
attention_backend: auto # packed on a CPU, dense on a GPU

# Mixer
mixer: unsr_mixer
mixer_args: {}
mixer_query: z
mixer_heads: 4
mixing_embed_dim: 32
hypernet_embed: 64
mixer_state_value: True # V(s)

# Learner
optimizer: adam
lr: 0.001
td_lambda: 0.6
double_q: True
advantage_learning: 0.0
batch_size: 128
minibatches: 4 # gradient steps for each batch; PyMARL2's learners take 1
buffer_size: 5000
target_update_interval: 200 # episodes
average_weights: False
use_per: False
init_from: "" # a checkpoint whose policy a new run starts from

# Rollouts
runner: parallel
batch_size_run: 8
action_selector: epsilon_greedy
epsilon_start: 1.0
epsilon_finish: 0.05
epsilon_anneal_time: 100000
test_noise: 0.0

save_model: True
save_model_interval: 100000
