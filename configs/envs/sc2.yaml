# SMAC. Any other argument of StarCraft2Env can be set too; its defaults are PyMARL's.
env: sc2
env_args:
  map_name: 3m

t_max: 2050000
