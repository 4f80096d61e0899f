# The paper's main comparison, on SMAC, against the rivals that PyMARL2 has:
#
#   unsr sweep studies/main.yaml --host PYMARL2
#
# Our copy of the paper names 3s_vs_5z, 5m_vs_6m, 8m_vs_9m, MMM2, 3s5z_vs_3s6z and corridor. The
# other six maps, the seeds and t_max are our choice. CDS and SHAQ have to be run from their own code.
configs: [unsr, qmix, vdn, qplex, qtran, ow_qmix]
env_config: sc2
maps: [2s3z, 3s5z, 1c3s5z, 10m_vs_11m, 3s_vs_5z, 5m_vs_6m, 8m_vs_9m, 2c_vs_64zg, MMM2, 3s5z_vs_3s6z, corridor, 6h_vs_8z]
seeds: [1, 2, 3, 4, 5]

# Equal steps and equal updates: one gradient step for each rollout of 8 episodes.
with:
  t_max: 10050000
  runner: parallel
  batch_size_run: 8
  batch_size: 128
  buffer_size: 5000
  minibatches: 1
  epsilon_anneal_time: 100000

# PyMARL2's own overrides, for all alike. QTRAN has no lambda.
for_map:
  6h_vs_8z: { epsilon_anneal_time: 500000, td_lambda: 0.3 }
  3s5z_vs_3s6z: { batch_size_run: 4, buffer_size: 2500, batch_size: 64 }
