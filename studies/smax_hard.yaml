# The three configs of smax_main.yaml on hard maps:
#
#   unsr sweep studies/smax_hard.yaml --workers 2
configs: [unsr_plus, unsr, rnn_qmix]
env_config: smax
maps: [5m_vs_6m, 3s5z_vs_3s6z, 6h_vs_8z]
seeds: [1, 2, 3]

# The schedule for short runs, from the tuning in docs/results.md.
with:
  t_max: 500000
  test_interval: 20000
  test_nepisode: 64
  epsilon_anneal_time: 30000
  minibatches: 8
  target_update_interval: 32
  td_lambda: 0.8
for_config: { unsr_plus: { td_lambda: 0.6 } } # as shipped
