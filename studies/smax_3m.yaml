# A first study, which needs no game and no host: unsr sweep studies/smax_3m.yaml --workers 2
configs: [unsr, unsr_plus]
env_config: smax
maps: [3m]
seeds: [1, 2, 3]
with: { t_max: 100000, test_interval: 10000, test_nepisode: 64, epsilon_anneal_time: 20000 }
