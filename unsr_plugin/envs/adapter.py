"""PyMARL's env interface, around an env that gives all that it shows at each step."""

from __future__ import annotations

from typing import Any

import numpy as np

from unsr_plugin.envs.batch import Snapshot


class Adapter:
    """A subclass sets `now` in its `reset` and `step`, so looking never disturbs the env."""

    now: Snapshot  # of one env, with no leading axis
    n_agents: int
    n_actions: int
    obs_size: int
    state_size: int
    episode_limit: int

    def get_env_info(self) -> dict[str, int]:
        return {
            "obs_shape": self.obs_size,
            "state_shape": self.state_size,
            "n_actions": self.n_actions,
            "n_agents": self.n_agents,
            "episode_limit": self.episode_limit,
        }

    def get_obs(self) -> np.ndarray:
        return self.now.obs

    def get_state(self) -> np.ndarray:
        return self.now.state

    def get_avail_actions(self) -> np.ndarray:
        return self.now.avail_actions

    def get_stats(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass
