"""The wrapper through which every runner, a host's or ours, plays an env."""

from __future__ import annotations

from typing import Any, Callable

from unsr_plugin.envs import smac
from unsr_plugin.envs.check import check_output
from unsr_plugin.layout import EntityLayout


class WatchedEnv:
    """Checks the first episode, and turns a crash of the game into a truncation."""

    def __init__(
        self,
        factory: Callable[..., Any],
        layout: EntityLayout | None,
        env_args: dict[str, Any],
    ) -> None:
        self._env, self._layout = factory(**env_args), layout
        self._game = smac.starcraft(self._env)
        self._seen: dict[str, Any] = {}
        self._crashed, self._episodes = False, 0
        self.episode_limit = self._env.get_env_info()["episode_limit"]
        smac.seed_teams(self._env, env_args["seed"])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def _check(self, method: str, value: Any) -> None:
        if self._layout and self._episodes == 1:
            check_output(self._layout, method, value)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        self._crashed, self._episodes = False, self._episodes + 1
        return self._env.reset(*args, **kwargs)

    def step(self, actions: Any) -> Any:
        restarts = self._game and self._game.force_restarts
        result = self._env.step(actions)
        self._check("step", result[0 if len(result) == 3 else 1])
        if not self._game or self._game.force_restarts == restarts:
            return result
        # SMAC reports a crash as a plain ending, which would be learnt as a defeat. Bootstrap
        # instead, and from the last state that was really seen.
        self._crashed = True
        return (*result[:-1], {"episode_limit": True, "game_crashed": True})

    def _look(self, method: str) -> Any:
        if not self._crashed:
            self._seen[method] = getattr(self._env, method)()
            self._check(method, self._seen[method])
        return self._seen[method]

    def get_obs(self) -> Any:
        return self._look("get_obs")

    def get_state(self) -> Any:
        return self._look("get_state")

    def get_avail_actions(self) -> Any:
        return self._look("get_avail_actions")

    def get_stats(self) -> Any:
        try:
            return getattr(self._env, "get_stats", dict)()
        except ZeroDivisionError:  # SMAC's win rate, when a crash ended its only episode
            return {}

    def close(self) -> None:
        getattr(self._env, "close", lambda: None)()
