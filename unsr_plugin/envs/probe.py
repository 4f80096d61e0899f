"""Finds what a run must know of its env, without playing it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Mapping

from unsr_plugin.envs import make_env, smac
from unsr_plugin.errors import UnsrError
from unsr_plugin.layout import EntityLayout


@dataclass(frozen=True)
class EnvFacts:
    layout: EntityLayout
    episode_limit: int
    game_build: str | None


def build_env(config: Mapping[str, Any], factory: Callable[..., Any] | None = None) -> Any:
    """The config's env, from a host's `factory` or else from our own families."""
    try:
        return (factory or partial(make_env, config["env"]))(**config["env_args"])
    except KeyError:
        if config["env"] == "sc2":
            smac.check_map(config["env_args"])
        raise


def find_layout(env: Any) -> EntityLayout:
    if hasattr(env, "entity_layout"):
        return env.entity_layout()
    if smac.is_smac(env):
        return smac.layout(env)
    raise UnsrError(
        f"{type(env).__name__} does not say where the entities lie in its observation: "
        "use SMAC or SMAX."
    )


def game_build(env: Any) -> str | None:
    """Raises if the env needs a game that is not installed."""
    return smac.game_build(env) if smac.is_smac(env) else getattr(env, "version", None)


def probe(env: Any) -> EnvFacts:
    return EnvFacts(find_layout(env), env.get_env_info()["episode_limit"], game_build(env))
