"""Finds what a run must know of its env, without playing it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Mapping

from unsr_plugin.envs import make_env, smac
from unsr_plugin.envs.declared import declared_layout, missing_layout
from unsr_plugin.layout import EntityLayout


@dataclass(frozen=True)
class EnvFacts:
    layout: EntityLayout
    info: dict[str, Any]  # from get_env_info()
    game_build: str | None


def build_env(config: Mapping[str, Any], factory: Callable[..., Any] | None = None) -> Any:
    """The config's env, from a host's `factory` or else from our own families."""
    env_args = {**config["env_args"], "seed": config.get("seed") or 0}
    try:
        return (factory or partial(make_env, config["env"]))(**env_args)
    except KeyError:
        if config["env"] == "sc2":
            smac.check_map(config["env_args"])
        raise


def find_layout(env: Any, config: Mapping[str, Any]) -> EntityLayout:
    info = env.get_env_info()
    declaration = config.get("layout") or getattr(env, "entity_layout", lambda: None)()
    if isinstance(declaration, EntityLayout):
        return declaration
    if declaration:
        return declared_layout(declaration, info)
    if game := smac.starcraft(env):
        return smac.starcraft_layout(game, info)
    if game := smac.lite(env):
        return smac.lite_layout(game, info)
    raise missing_layout(config["env"], info["obs_shape"])


def game_build(env: Any) -> str | None:
    """The versions of the game and of the env's package. Raises if the game is not installed."""
    game = smac.starcraft(env)
    versions = [game and smac.game_build(game), getattr(env, "version", None)]
    return ", ".join(str(version) for version in versions if version) or None


def probe(env: Any, config: Mapping[str, Any]) -> EnvFacts:
    return EnvFacts(find_layout(env, config), env.get_env_info(), game_build(env))
