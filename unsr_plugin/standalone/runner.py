"""Plays episodes in a batch of envs."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Mapping, Sequence

import numpy as np
import torch

from unsr_plugin.envs import make_env
from unsr_plugin.envs.batch import EnvBatch
from unsr_plugin.errors import UnsrError
from unsr_plugin.layout import EntityLayout
from unsr_plugin.learning.controller import Controller
from unsr_plugin.running.keeper import Episode
from unsr_plugin.running.workers import Workers
from unsr_plugin.standalone.processes import EnvProcesses
from unsr_plugin.standalone.selector import epsilon_greedy


@dataclass
class Played:
    episode: Episode
    stats: dict[str, float]  # "return", "ep_length" and the numbers in the env's last info


def summarise(stats: Sequence[Mapping[str, float]], prefix: str = "") -> dict[str, float]:
    """Means under PyMARL's metric names."""
    keys = sorted({key for entry in stats for key in entry})
    summary = {f"{key}_mean": np.mean([entry.get(key, 0) for entry in stats]) for key in keys}
    summary["return_std"] = np.std([entry["return"] for entry in stats])
    return {prefix + name: float(value) for name, value in summary.items()}


def start_envs(
    env: Any, layout: EntityLayout, config: Mapping[str, Any], size: int, workers: Workers
) -> EnvBatch:
    """`env` is an unplayed one. An env that cannot batch itself gets worker processes."""
    if hasattr(type(env), "make_batch"):
        return env.make_batch(size)
    factory, env_args = (
        partial(make_env, config["env"]),
        {**config["env_args"], "seed": config["seed"]},
    )
    return EnvProcesses(partial(workers.make_env, factory, layout, **env_args), size)


class Runner:
    def __init__(self, envs: EnvBatch, controller: Controller, episode_limit: int) -> None:
        self.envs, self.controller, self.episode_limit = envs, controller, episode_limit
        self.network_seconds = 0.0

    def play(self, count: int, epsilon: float, rng: np.random.Generator) -> list[Played]:
        """Exactly `count` episodes, a batch at a time."""
        sizes = [min(self.envs.size, count - start) for start in range(0, count, self.envs.size)]
        return [played for size in sizes for played in self._play_batch(size, epsilon, rng)]

    @torch.no_grad()
    def _play_batch(self, count: int, epsilon: float, rng: np.random.Generator) -> list[Played]:
        layout, slots = self.controller.layout, self.episode_limit + 1
        device = next(self.controller.parameters()).device
        obs = np.zeros((slots, count, layout.n_agents, layout.obs_size), np.float32)
        state = np.zeros((slots, count, layout.state_size), np.float32)
        available = np.zeros((slots, count, layout.n_agents, layout.n_actions), bool)
        actions = np.zeros((slots, count, layout.n_agents), np.int64)
        reward, terminated = np.zeros((slots, count), np.float32), np.zeros((slots, count), bool)
        endings: dict[int, tuple[int, dict[str, Any]]] = {}

        running = np.arange(count)
        obs[0], state[0], available[0] = self.envs.reset(int(rng.integers(2**31)), count)
        self.controller.init_hidden(count)
        for t in range(self.episode_limit):
            started = time.perf_counter()
            last_actions = torch.from_numpy(actions[t - 1]).to(device) if t else None
            q = self.controller.step(torch.from_numpy(obs[t]).to(device), last_actions).cpu()
            self.network_seconds += time.perf_counter() - started
            actions[t] = epsilon_greedy(q.numpy(), available[t], epsilon, rng)
            seen, outcome = self.envs.step(actions[t, running], running)
            obs[t + 1, running], state[t + 1, running], available[t + 1, running] = seen
            reward[t, running] = outcome.reward
            for row in np.flatnonzero(outcome.done):
                endings[running[row]] = (t + 1, outcome.infos[row])
                terminated[t, running[row]] = not outcome.infos[row].get("episode_limit")
            running = running[~outcome.done]
            if not len(running):
                break
        else:
            raise UnsrError(f"The env ran past its episode_limit of {self.episode_limit} steps.")

        columns = {
            "obs": obs,
            "state": state,
            "avail_actions": available,
            "actions": actions[..., None],
            "reward": reward[..., None],
            "terminated": terminated[..., None],
        }
        played = []
        for env, (steps, info) in sorted(endings.items()):
            episode = {k: torch.from_numpy(v[: steps + 1, env].copy()) for k, v in columns.items()}
            episode["actions"][steps] = 0
            stats = {k: float(v) for k, v in info.items() if isinstance(v, (Real, np.bool_))}
            stats.update({"return": float(reward[:, env].sum()), "ep_length": steps})
            played.append(Played(episode, stats))
        return played
