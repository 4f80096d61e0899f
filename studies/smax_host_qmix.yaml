# PyMARL2's own QMIX, with its shipped settings, which were made for 10M steps:
#
#   unsr sweep studies/smax_host_qmix.yaml --host PYMARL2
configs: [qmix]
env_config: smax
maps: [2s3z, 5m_vs_6m]
seeds: [1, 2, 3]
with: { t_max: 200000, test_interval: 10000, test_nepisode: 64 }
for_map: { 5m_vs_6m: { t_max: 500000, test_interval: 20000 } }
