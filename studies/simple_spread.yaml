# Shows that unsr learns on simple_spread: unsr sweep studies/simple_spread.yaml --host PYMARL2
configs: [unsr]
env_config: simple_spread
maps: [simple_spread]
seeds: [1]
with: { t_max: 150000, test_interval: 15000, test_nepisode: 64, epsilon_anneal_time: 20000 }
