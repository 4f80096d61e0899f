"""The env families: how to build each, and where its entities lie.

An env here is one with PyMARL's `MultiAgentEnv` methods.
"""

from __future__ import annotations

import inspect
import re
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Callable, Iterator, Mapping

from unsr_plugin import parts
from unsr_plugin.errors import UnsrError, unknown

# name: (class, what to install)
FAMILIES = {
    "sc2": ("smac.env:StarCraft2Env", "the extras sc2 and smac (not PyPI's smac)"),
    "sc2v2": ("unsr_plugin.envs.smacv2:SmacV2", "the extras sc2 and smacv2"),
    "smaclite": ("unsr_plugin.envs.smaclite:SmacLite", "SMAClite, as docs/envs.md shows"),
    "pettingzoo": ("unsr_plugin.envs.pettingzoo:PettingZoo", "pettingzoo, or the extra mpe"),
    "smax": ("unsr_plugin.envs.smax:Smax", "the extra smax, on Python 3.11 or later"),
}


@contextmanager
def needing(family: str) -> Iterator[None]:
    """Turn a failed import of an env's packages into advice."""
    try:
        yield
    except (ImportError, TypeError) as error:  # the wrong protobuf raises TypeError
        remedy = FAMILIES[family][1] if family in FAMILIES else "the package that it lacks"
        cause = str(error).splitlines()[0].rstrip(".")
        raise UnsrError(
            f"The env {family} cannot be imported ({cause}): install {remedy}."
        ) from None


def env_class(family: str) -> Callable[..., Any]:
    if parts.is_users(family):
        return parts.load("env", family, "get_env_info")
    family = re.sub("^unsr_", "", family)  # its name in a host that has such an env itself
    if family not in FAMILIES:
        raise unknown("env", family, FAMILIES)
    module, name = FAMILIES[family][0].split(":")
    with needing(family):
        return getattr(import_module(module), name)


def accepted(constructor: Callable[..., Any], env_args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments to pass. Every run has a map_name and a seed, which an env need not take."""
    parameters = inspect.signature(constructor).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(env_args)
    for key in env_args:
        if key not in (*parameters, "map_name", "seed"):
            raise unknown("setting", f"env_args.{key}", [f"env_args.{name}" for name in parameters])
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in env_args:
            raise UnsrError(f"The setting env_args.{name} is missing: add it to the env config.")
    return {key: value for key, value in env_args.items() if key in parameters}


def make_env(family: str, /, **env_args: Any) -> Any:
    constructor = env_class(family)
    return constructor(**accepted(constructor, env_args))
