# Shows that unsr learns on SMAClite: unsr sweep studies/smaclite_2s3z.yaml --host PYMARL2
configs: [unsr]
env_config: smaclite
maps: [2s3z]
seeds: [1]
with: { t_max: 50000, test_interval: 5000, test_nepisode: 16, epsilon_anneal_time: 20000 }
