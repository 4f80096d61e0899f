# The paper's ablation of what the mixer attends to, on SMAC:
#
#   unsr sweep studies/ablation_mixer.yaml --host PYMARL2
#
# Our copy of the paper does not name this figure's maps. They, the seeds and t_max are our choice.
configs: [unsr, unsr_o, unsr_h, unsr_e]
env_config: sc2
maps: [5m_vs_6m, MMM2, 3s5z_vs_3s6z]
seeds: [1, 2, 3, 4, 5]
with: { t_max: 10050000, minibatches: 1 } # as in main.yaml

for_map:
  3s5z_vs_3s6z: { batch_size_run: 4, buffer_size: 2500, batch_size: 64 } # PyMARL2's override
