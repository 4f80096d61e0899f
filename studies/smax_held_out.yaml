# Checks the tuned settings on two maps that the tuning never saw. The GRU gets twice the steps.
#
#   unsr sweep studies/smax_held_out.yaml --workers 2
configs: [unsr_plus, rnn_qmix]
env_config: smax
maps: [8m, 3s5z]
seeds: [100]

# The schedule for short runs, from the tuning in docs/results.md.
with:
  t_max: 300000
  test_interval: 10000
  test_nepisode: 64
  epsilon_anneal_time: 30000
  minibatches: 8
  target_update_interval: 32
  td_lambda: 0.8
for_config: { unsr_plus: { t_max: 150000, td_lambda: 0.6 } } # lambda as shipped
