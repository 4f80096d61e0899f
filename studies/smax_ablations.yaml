# The paper's ablations: the seven configs that smax_main.yaml lacks, to be reported with it.
#
#   unsr sweep studies/smax_ablations.yaml --workers 2
configs: [unsr_o, unsr_h, unsr_e, unsr_qmix, updet_qmix, large_qmix, unsr_paper]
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
for_config: { unsr_paper: { td_lambda: 0 } } # its plain target is part of what it tests
