"""The env families: how to build each, and where its entities lie.

An env here is one with PyMARL's `MultiAgentEnv` methods.
"""

from __future__ import annotations

import inspect
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Callable, Iterator, Mapping

from unsr_plugin import parts
from unsr_plugin.errors import UnsrError, unknown

# name: (class, what to install)
FAMILIES = {
    "sc2": ("smac.env:StarCraft2Env", "the extras sc2 and smac (not PyPI's smac)"),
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
    if family not in FAMILIES:
        raise unknown("env", family, FAMILIES)
    module, name = FAMILIES[family][0].split(":")
    with needing(family):
        return getattr(import_module(module), name)


def check_arguments(constructor: Callable[..., Any], env_args: Mapping[str, Any]) -> None:
    parameters = inspect.signature(constructor).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in env_args:
            if key not in parameters:
                names = [f"env_args.{name}" for name in parameters]
                raise unknown("setting", f"env_args.{key}", names)


def make_env(family: str, /, **env_args: Any) -> Any:
    constructor = env_class(family)
    check_arguments(constructor, env_args)
    return constructor(**env_args)
