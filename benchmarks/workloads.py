"""Batches to time: recorded battles, and synthetic ones of any size."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from unsr_plugin.envs.smac import smac_layout
from unsr_plugin.layout import EntityLayout

EPISODES = Path(__file__).parent / "episodes"
MOVES, UNTARGETED = 4, 6


class Batch(dict):
    """As much of PyMARL's EpisodeBatch as learners and controllers read."""

    def __init__(self, columns: dict[str, torch.Tensor]) -> None:
        super().__init__(columns)
        self.batch_size, self.max_seq_length = self["obs"].shape[:2]
        self.device = self["obs"].device


@dataclass
class Battles:
    layout: EntityLayout
    arrays: dict[str, np.ndarray]

    def batch(self, size: int, device: str, seed: int = 0) -> Batch:
        """The episodes in turn, each slightly scaled so that no two batches are the same."""
        rows = (np.arange(size) + seed) % len(self.arrays["lengths"])
        lengths = self.arrays["lengths"][rows, None]
        slots = np.arange(lengths.max() + 1)

        def column(key: str, dtype: type) -> np.ndarray:
            values = self.arrays[key][rows, : len(slots)].astype(dtype)
            padding = [(0, 0), (0, len(slots) - values.shape[1])] + [(0, 0)] * (values.ndim - 2)
            return np.pad(values, padding)

        actions = column("actions", np.int64)
        scale = np.random.default_rng(seed).uniform(0.99, 1, (size, 1, 1, 1)).astype(np.float32)
        columns = {
            "obs": column("obs", np.float32) * scale,
            "state": column("state", np.float32),
            "avail_actions": column("avail_actions", np.int32),
            "actions": actions[..., None],
            "actions_onehot": np.eye(self.layout.n_actions, dtype=np.float32)[actions],
            "reward": column("reward", np.float32)[..., None],
            "terminated": (slots == lengths - 1)[..., None].astype(np.uint8),
            "filled": (slots <= lengths)[..., None].astype(np.int64),
        }
        return Batch({key: torch.from_numpy(value).to(device) for key, value in columns.items()})


def _layout(arrays: dict[str, np.ndarray], healers: bool) -> EntityLayout:
    enemies, enemy_width, ally_width = arrays["sizes"].tolist()
    agents, obs_size = arrays["obs"].shape[2:]
    own = obs_size - MOVES - enemies * enemy_width - (agents - 1) * ally_width
    info = {
        "obs_shape": obs_size,
        "state_shape": arrays["state"].shape[-1],
        "n_agents": agents,
        "n_actions": arrays["avail_actions"].shape[-1],
    }
    sizes = (MOVES, (enemies, enemy_width), (agents - 1, ally_width), own)
    return smac_layout(info, *sizes, healer_feature=own - 1 if healers else None)


def load(name: str) -> Battles:
    """A recorded map, or `AGENTS-ENEMIES-STEPS`: marines who all live and see everything."""
    if name[0].isdigit() and name.count("-") == 2:
        agents, enemies, steps = map(int, name.split("-"))
        rng, actions = np.random.default_rng(0), UNTARGETED + enemies
        obs_size = MOVES + 5 * (agents + enemies - 1) + 1
        arrays = {
            "lengths": np.array([steps]),
            "sizes": np.array([enemies, 5, 5]),
            "obs": rng.uniform(0.1, 1, (1, steps + 1, agents, obs_size)),
            "state": rng.random((1, steps + 1, agents * (4 + actions) + 3 * enemies)),
            "avail_actions": np.ones((1, steps + 1, agents, actions)),
            "actions": rng.integers(actions, size=(1, steps, agents)),
            "reward": rng.random((1, steps)) / steps,
        }
    else:
        arrays = dict(np.load(EPISODES / f"smaclite_{name}.npz"))
    return Battles(_layout(arrays, healers=name.startswith("MMM")), arrays)
