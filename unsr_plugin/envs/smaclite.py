"""SMAClite, with the time limits of SMAC, which it lacks."""

from __future__ import annotations

import io
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any

import numpy as np
from smaclite.env import SMACliteEnv
from smaclite.env.maps.map import MapPreset

from unsr_plugin.envs.adapter import Adapter
from unsr_plugin.envs.batch import Snapshot
from unsr_plugin.errors import unknown

LIMITS = {
    "10m_vs_11m": 150,
    "27m_vs_30m": 180,
    "2c_vs_64zg": 400,
    "2s3z": 120,
    "2s_vs_1sc": 300,
    "3s5z": 150,
    "3s5z_vs_3s6z": 170,
    "3s_vs_5z": 250,
    "MMM": 150,
    "MMM2": 180,
    "bane_vs_bane": 200,
    "corridor": 400,
}


class SmacLite(Adapter):
    def __init__(
        self,
        map_name: str,
        continuing_episode: bool,
        time_limit: int | None,
        use_cpp_rvo2: bool,
        seed: int | None = None,
    ) -> None:
        if map_name not in LIMITS:
            raise unknown("map", map_name, LIMITS)
        (info,) = (preset.value for preset in MapPreset if preset.value.name == map_name)
        with redirect_stdout(io.StringIO()):  # it announces its collision code
            self.env = SMACliteEnv(info, seed=seed, use_cpp_rvo2=use_cpp_rvo2)
        self.n_agents, self.n_actions = self.env.n_agents, self.env.n_actions
        self.obs_size, self.state_size = self.env.obs_size, self.env.state_size
        self.episode_limit, self.continuing_episode = (
            time_limit or LIMITS[map_name],
            continuing_episode,
        )
        self.version = f"smaclite {version('smaclite')}"

    def reseed(self, seed: int) -> None:
        self.env.seed(seed)

    def _look(self, obs: Any) -> None:
        self.now = Snapshot(
            np.array(obs), self.env.get_state(), np.array(self.env.get_avail_actions())
        )

    def reset(self) -> None:
        self.env.last_actions[:] = 0  # or the state would show the previous episode's
        self._steps = 0
        self._look(self.env.reset()[0])

    def step(self, actions: Any) -> tuple[float, bool, dict[str, Any]]:
        obs, reward, ended, _, _ = self.env.step([int(action) for action in actions])
        self._steps += 1
        self._look(obs)
        out_of_time = not ended and self._steps >= self.episode_limit
        info = {
            "battle_won": not self.env.enemies,
            "dead_allies": self.n_agents - len(self.env.agents),
            "dead_enemies": self.env.n_enemies - len(self.env.enemies),
        }
        if self.continuing_episode:
            info["episode_limit"] = out_of_time
        return float(reward), ended or out_of_time, info
