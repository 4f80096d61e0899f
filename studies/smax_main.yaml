# The paper's agent, ours and the GRU, with equal steps and equal updates:
#
#   unsr sweep studies/smax_main.yaml --workers 2
configs: [unsr_plus, unsr, rnn_qmix]
env_config: smax
maps: [2s3z, smacv2_5_units]
seeds: [1, 2, 3]

# The schedule for short runs, from the tuning in docs/results.md.
with:
  t_max: 200000
  test_interval: 10000
  test_nepisode: 64
  epsilon_anneal_time: 30000
  minibatches: 8
  target_update_interval: 32
  td_lambda: 0.8
for_config: { unsr_plus: { td_lambda: 0.6 } } # as shipped
