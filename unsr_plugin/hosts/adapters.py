"""Where a host's idea of a controller, a learner or an env differs from PyMARL's."""

from __future__ import annotations

from typing import Any, Callable

import torch

from unsr_plugin import threads
from unsr_plugin.envs import make_env, smac
from unsr_plugin.learning.contract import Batch
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.learner import Learner

EPYMARL_ENV_ARGS = ("common_reward", "reward_scalarisation")


class MovableController(Controller):
    """PyMARL3 takes the controller to the CPU for its rollouts."""

    def get_device(self) -> torch.device:
        return next(self.parameters()).device

    def cpu(self) -> None:
        threads.take_from_torch()
        self.agent.cpu()


class FetchingLearner(Learner):
    """Fetches the controller back from there."""

    def train(self, batch: Batch, t_env: int, episode_num: int) -> None:
        if next(self.agent.parameters()).device != batch["obs"].device:
            self.agent.to(batch["obs"].device)
        super().train(batch, t_env, episode_num)


class ZooController(Controller):
    """pymarlzooplus wants a dict of extras with the actions."""

    def select_actions(self, *args: Any, **kwargs: Any) -> Any:
        return super().select_actions(*args, **kwargs), {}


class _Wrapper:
    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)


class ZooEnv(_Wrapper):
    def get_print_info(self) -> None:
        pass


class FiveValues(_Wrapper):
    """One of our envs, with the step that EPyMARL expects."""

    def step(self, actions: Any) -> tuple:
        reward, done, info = self.env.step(actions)
        return None, reward, done, False, info


class KeptTruncation(_Wrapper):
    """One of EPyMARL's envs. Its runners would store the `truncated` flag as a real ending."""

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        self._obs = None
        return self.env.reset(*args, **kwargs)

    def step(self, actions: Any) -> tuple:
        self._obs, reward, terminated, truncated, info = self.env.step(actions)
        if truncated and not terminated and not smac.lite(self.env):  # there, it is a defeat
            info = {**info, "episode_limit": True}
        return self._obs, reward, terminated, truncated, info

    def get_obs(self) -> Any:
        """The step has looked already, and SMACv2 must not be asked twice."""
        return self.env.get_obs() if self._obs is None else self._obs


def keep_truncation(factory: Callable[..., Any], /, **env_args: Any) -> Any:
    return KeptTruncation(factory(**env_args))


def hosted_env(family: str, /, **env_args: Any) -> Any:
    """One of our envs, or a user's. Only EPyMARL passes its two reward settings along."""
    env = make_env(family, **{k: v for k, v in env_args.items() if k not in EPYMARL_ENV_ARGS})
    return FiveValues(env) if EPYMARL_ENV_ARGS[0] in env_args else env


def zoo_env(family: str, /, **env_args: Any) -> Any:
    return ZooEnv(make_env(family, **env_args))


def toy_layout(env: Any) -> dict[str, Any] | None:
    """The layouts of PyMARL2's two small envs."""
    if type(env).__name__ == "OneStepMatrixGame":
        return {"segments": [{"name": "step", "kind": "self", "width": env.get_obs_size()}]}
    if type(env).__name__ == "StagHunt" and not (env.observe_state or env.directed_observations):
        half = {"kind": "other", "count": env.obs_size // env.n_feats // 2, "width": env.n_feats}
        own = {"name": "own_cell", "kind": "self", "width": env.n_feats}
        return {
            "segments": [{"name": "cells_before", **half}, own, {"name": "cells_after", **half}]
        }
    return None
