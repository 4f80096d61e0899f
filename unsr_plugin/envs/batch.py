"""Several envs that step together."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np


class Snapshot(NamedTuple):
    obs: np.ndarray  # [envs, agents, obs_size]
    state: np.ndarray  # [envs, state_size]
    avail_actions: np.ndarray  # [envs, agents, actions]


class Outcome(NamedTuple):
    reward: np.ndarray  # [envs]
    done: np.ndarray  # [envs]
    infos: list[dict[str, Any]]  # a true "episode_limit" marks a truncation


class EnvBatch(Protocol):
    size: int

    def reset(self, seed: int, count: int) -> Snapshot:
        """Start episodes in the first `count` envs. Where an env allows it, `seed` decides them."""

    def step(self, actions: np.ndarray, running: np.ndarray) -> tuple[Snapshot, Outcome]:
        """Step the envs whose indices are in `running`. Arrays have one row for each of those."""

    def close(self) -> None: ...
