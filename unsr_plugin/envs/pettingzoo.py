"""Any env with PettingZoo's parallel API and discrete actions. The team's reward is the sum."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np
from gymnasium import spaces

from unsr_plugin import parts
from unsr_plugin.envs.adapter import Adapter
from unsr_plugin.envs.batch import Snapshot
from unsr_plugin.errors import UnsrError
from unsr_plugin.resolving import like

MASK, SEEN = "action_mask", "observation"  # PettingZoo's keys for an observation with a mask


class PettingZoo(Adapter):
    """An agent that has left sees zeros, and has action 0 only. The state is all observations."""

    def __init__(
        self, module: str, options: Mapping[str, Any], episode_limit: int, seed: int | None = None
    ) -> None:
        source = parts.module("env", module)
        if not hasattr(source, "parallel_env"):
            raise UnsrError(f"{module} has no parallel_env function: correct env_args.module.")
        self.env, self._seed = source.parallel_env(**options), seed
        self.episode_limit = like("env_args.episode_limit", episode_limit, 1)
        self.names = list(self.env.possible_agents)
        self._actions = [self.env.action_space(name) for name in self.names]
        self._spaces = [self.env.observation_space(name) for name in self.names]
        self._masked = isinstance(self._spaces[0], spaces.Dict) and MASK in self._spaces[0].spaces
        if self._masked:
            self._spaces = [space[SEEN] for space in self._spaces]
        sizes = {spaces.flatdim(space) for space in self._spaces}
        if len(sizes) > 1 or not all(isinstance(space, spaces.Discrete) for space in self._actions):
            raise UnsrError(
                f"UNSR needs discrete actions and observations of one size, unlike {module}'s."
            )
        self.n_agents, self.obs_size = len(self.names), sizes.pop()
        self.n_actions = int(max(space.n for space in self._actions))
        self.state_size = self.n_agents * self.obs_size
        self.version = parts.version_of(module)

    def reseed(self, seed: int) -> None:
        self._seed = seed

    def _look(
        self, observations: Mapping[str, Any], infos: Mapping[str, Any], gone: Any = ()
    ) -> None:
        obs = np.zeros((self.n_agents, self.obs_size), np.float32)
        available = np.zeros((self.n_agents, self.n_actions), np.int8)
        for row, name in enumerate(self.names):
            if name in observations and name not in gone:
                seen, mask = observations[name], infos.get(name, {}).get(MASK, 1)
                seen, mask = (seen[SEEN], seen[MASK]) if self._masked else (seen, mask)
                flat = isinstance(seen, np.ndarray) and seen.shape == (self.obs_size,)
                obs[row] = seen if flat else spaces.flatten(self._spaces[row], seen)
                available[row, : self._actions[row].n] = mask
            else:
                available[row, 0] = 1
        self.now = Snapshot(obs, obs.ravel(), available)

    def reset(self) -> None:
        self._look(*self.env.reset(seed=self._seed))
        self._seed, self._steps = None, 0  # the env's own stream goes on from there

    def step(self, actions: Any) -> tuple[float, bool, dict[str, Any]]:
        present = self.env.agents
        chosen = zip(self.names, actions, self._actions)
        given = {
            name: int(action) + int(space.start)
            for name, action, space in chosen
            if name in present
        }
        observations, rewards, terminations, _, infos = self.env.step(given)
        self._steps += 1
        self._look(observations, infos, [name for name in terminations if terminations[name]])
        done = not self.env.agents or self._steps >= self.episode_limit
        cut_short = done and not all(terminations.values())
        return float(sum(rewards.values())), done, {"episode_limit": cut_short}

    def close(self) -> None:
        self.env.close()
