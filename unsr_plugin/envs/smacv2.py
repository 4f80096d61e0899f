"""SMACv2, by the names of its paper's scenarios. What it shows an agent is left as it is."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import numpy as np
from smacv2.env.starcraft2.wrapper import StarCraftCapabilityEnvWrapper

from unsr_plugin.envs.adapter import Adapter
from unsr_plugin.envs.batch import Snapshot
from unsr_plugin.errors import unknown

# Each race's units with their chances, and the unit of which no whole team may consist.
RACES = {
    "protoss": ({"stalker": 0.45, "zealot": 0.45, "colossus": 0.1}, None),
    "terran": ({"marine": 0.45, "marauder": 0.45, "medivac": 0.1}, "medivac"),
    "zerg": ({"zergling": 0.45, "baneling": 0.1, "hydralisk": 0.45}, "baneling"),
}
SIZES = [(5, 5), (10, 10), (10, 11), (20, 20), (20, 23)]
MAPS = {f"{race}_{n}_vs_{m}": (race, n, m) for race in RACES for n, m in SIZES}


class SmacV2(Adapter):
    """SMACv2's own get_obs() draws random numbers and changes state: it is called once a step."""

    def __init__(self, map_name: str, **options: Any) -> None:
        if map_name not in MAPS:
            raise unknown("map", map_name, MAPS)
        race, allies, enemies = MAPS[map_name]
        chances, never_alone = RACES[race]
        team = {"unit_types": list(chances), "weights": list(chances.values()), "observe": True}
        if never_alone:
            team["exception_unit_types"] = [never_alone]
        starts = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
        capabilities = {
            "n_units": allies,
            "n_enemies": enemies,
            "team_gen": {"dist_type": "weighted_teams", **team},
            "start_positions": starts,
        }
        self.env = StarCraftCapabilityEnvWrapper(
            map_name=f"10gen_{race}", capability_config=capabilities, **options
        )
        info = self.env.get_env_info()
        self.obs_size, self.state_size = info["obs_shape"], info["state_shape"]
        self.n_agents, self.n_actions = info["n_agents"], info["n_actions"]
        self.episode_limit = info["episode_limit"]
        self.version = f"smacv2 {version('smacv2')}"

    def _look(self, obs: Any) -> None:
        self.now = Snapshot(
            *map(np.array, (obs, self.env.get_state(), self.env.get_avail_actions()))
        )

    def reset(self) -> None:
        first = self.env.reset()  # None after a start that SMACv2 had to repeat
        self._look(first[0] if first else self.env.get_obs())

    def step(self, actions: Any) -> tuple[float, bool, dict[str, Any]]:
        result = self.env.step(actions)
        self._look(self.env.get_obs())
        return result

    def save_replay(self) -> None:
        self.env.save_replay()

    def close(self) -> None:
        self.env.close()
