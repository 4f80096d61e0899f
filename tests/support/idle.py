"""A Gymnasium env of two agents that never ends, for EPyMARL's own wrapper."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Idle(gymnasium.Env):
    n_agents = 2
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)
    observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)

    def seed(self, seed):
        pass

    def reset(self, seed=None, options=None):
        return tuple(np.ones((2, 1), np.float32)), {}

    def step(self, actions):
        return self.reset()[0], [0.0, 0.0], False, False, {}


gymnasium.register("Idle-v0", Idle, disable_env_checker=True)
