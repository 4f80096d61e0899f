"""Record the battles that the benchmarks replay: `python record_episodes.py MAP...`.

Needs SMAClite. Agents walk towards the enemy and mostly fire at the weakest target in range, so
that, as in training, the armies meet, units die and much of the field is out of sight.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

EPISODES, STEP_LIMIT, EXPLORATION = 8, 120, 0.2
NORTH, SOUTH, EAST, WEST, FIRST_ATTACK = 2, 3, 4, 5, 6


def choose(env: Any, agent: int, available: np.ndarray, rng: np.random.Generator) -> int:
    options = np.flatnonzero(available)
    if agent not in env.agents or rng.random() < EXPLORATION:
        return int(rng.choice(options))
    targets = [action for action in options if action - FIRST_ATTACK in env.enemies]
    if targets:
        return int(min(targets, key=lambda action: env.enemies[action - FIRST_ATTACK].hp))
    offsets = [enemy.pos - env.agents[agent].pos for enemy in env.enemies.values()]
    dx, dy = min(offsets, key=np.linalg.norm)
    move = (EAST if dx > 0 else WEST) if abs(dx) > abs(dy) else (NORTH if dy > 0 else SOUTH)
    return move if available[move] else int(rng.choice(options))


def play(env: Any, rng: np.random.Generator) -> dict[str, list]:
    obs, _ = env.reset()
    episode: dict[str, list] = {
        k: [] for k in ("obs", "state", "avail_actions", "actions", "reward")
    }
    done = False
    while True:
        available = np.array(env.get_avail_actions())
        episode["obs"].append(obs)
        episode["state"].append(env.get_state())
        episode["avail_actions"].append(available)
        if done or len(episode["reward"]) == STEP_LIMIT:
            return episode
        actions = [choose(env, agent, row, rng) for agent, row in enumerate(available)]
        obs, reward, done, _, _ = env.step(actions)
        episode["actions"].append(actions)
        episode["reward"].append(reward)


def record(map_name: str) -> None:
    env = gymnasium.make(f"smaclite:smaclite/{map_name}-v0", seed=0).unwrapped
    rng = np.random.default_rng(0)
    episodes: list[dict[str, list]] = []
    for _ in range(10 * EPISODES):
        if len(episodes) < EPISODES:
            with suppress(ValueError):  # SMAClite's, when a colossus's beam hits nobody
                episodes.append(play(env, rng))
    arrays = {"lengths": np.array([len(episode["reward"]) for episode in episodes])}
    arrays["sizes"] = np.array([env.n_enemies, env.enemy_feat_size, env.ally_feat_size])
    for key in episodes[0]:
        dtype = {"avail_actions": np.uint8, "actions": np.int16}.get(key, np.float16)
        parts = [np.array(episode[key], dtype) for episode in episodes]
        arrays[key] = np.zeros((len(parts), max(map(len, parts)), *parts[0].shape[1:]), dtype)
        for row, part in zip(arrays[key], parts):
            row[: len(part)] = part
    np.savez_compressed(Path(__file__).parent / "episodes" / f"smaclite_{map_name}.npz", **arrays)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        record(name)
