# A first study, which needs no game and no host: unsr sweep studies/smax_quick.yaml --workers 2
configs: [unsr, unsr_plus, rnn_qmix]
env_config: smax
maps: [3m, 2s3z]
seeds: [1, 2, 3]
with: { t_max: 40000, test_interval: 4000, epsilon_anneal_time: 10000 }
