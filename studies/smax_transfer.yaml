# 10m_vs_11m from scratch, and from the policy that unsr_plus learnt on 5m_vs_6m with seed 1
# in smax_hard.yaml:
#
#   ln -s models/NAME results/5m_vs_6m
#   unsr sweep studies/smax_transfer.yaml --workers 2
configs: [unsr_plus]
env_config: smax
maps: [10m_vs_11m]
seeds: [1, 2, 3]
with: { t_max: 100000, test_interval: 10000, test_nepisode: 64, epsilon_anneal_time: 30000 }
vary: { init_from: ["", results/5m_vs_6m] }
