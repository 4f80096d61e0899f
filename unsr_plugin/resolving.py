"""From config files and a command line to one checked config."""

from __future__ import annotations

import random
from typing import Any, Collection, Mapping

import pydantic

from unsr_plugin import config as configs
from unsr_plugin import parts
from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.settings import Settings

KEYS = frozenset(Settings.model_fields)


class Inapplicable(UnsrError):
    """A setting that this config lacks or has no use for, though another might."""

    def __init__(self, key: str, message: object) -> None:
        super().__init__(str(message))
        self.key = key


def like(key: str, value: Any, model: Any) -> Any:
    """`value` as the type of the default that it replaces, so that "false" is never true."""
    if isinstance(model, str) and type(value) in (int, float):
        return str(value)
    if model is None and isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(model, (bool, int, float)) or value is None:
        return value
    try:
        if isinstance(model, bool):
            return pydantic.TypeAdapter(bool).validate_python(value)
        number = pydantic.TypeAdapter(float).validate_python(value)
    except pydantic.ValidationError:
        kind = "True or False" if isinstance(model, bool) else "a number"
        raise UnsrError(f"{key}={value!r} is not valid: it must be {kind}.") from None
    return int(number) if isinstance(model, int) and number.is_integer() else number


def apply_updates(config: Mapping[str, Any], updates: Mapping[str, str]) -> dict[str, Any]:
    """Set dotted keys, which must exist already unless they are in a free-form mapping."""
    result = configs.merge(config)
    for dotted, text in updates.items():
        *parents, key = dotted.split(".")
        table = result
        for parent in parents:
            if not isinstance(table.get(parent), dict):
                raise unknown("setting", dotted, _dotted_keys(result))
            table = table[parent]
        if key not in table and not (parents and parents[0] in Settings.FREE_FORM):
            raise Inapplicable(dotted, unknown("setting", dotted, _dotted_keys(result)))
        current = table.get(key)
        value = like(dotted, configs.parse_value(dotted, text, current), current)
        table.update(configs.merge({key: current}, {key: value}))
    return result


def _dotted_keys(config: Mapping[str, Any]) -> list[str]:
    keys = list(config)
    for key, value in config.items():
        if isinstance(value, dict):
            keys += [f"{key}.{inner}" for inner in _dotted_keys(value)]
    return keys


def check(
    config: Mapping[str, Any], typed: Collection[str] = (), host_keys: Collection[str] = ()
) -> dict[str, Any]:
    """The config with its values in their true types.

    `typed` are the keys given on the command line, and `host_keys` those of a host's defaults.
    """
    for key in config:
        if key not in KEYS and key not in host_keys:
            raise unknown("setting", key, KEYS.union(host_keys))
    settings = Settings.read(config)
    for key, reason in settings.without_effect().items():
        if key in typed:
            raise Inapplicable(key, f"{key} would have no effect {reason}: leave it out.")
    anchored = {key: parts.anchored(getattr(settings, key)) for key in parts.KEYS}
    return {**config, **settings.model_dump(), **anchored}


def resolve(algorithm: str, env: str, updates: Mapping[str, str]) -> dict[str, Any]:
    """The config of `unsr train`, with PyMARL's precedence: default, env, algorithm, updates."""
    layers = configs.merge(
        configs.defaults(), configs.environment(env), configs.algorithm(algorithm)
    )
    if not isinstance(layers["env_args"], dict):
        raise UnsrError("env_args must hold `key: value` lines, indented below it.")
    if layers.get("env") in configs.names(configs.SHIPPED / "envs"):
        for key, default in configs.environment(layers["env"])["env_args"].items():
            given = layers["env_args"].get(key, default)
            layers["env_args"][key] = like(f"env_args.{key}", given, default)
    return check(apply_updates(layers, updates), updates)


def new_seed() -> int:
    return random.SystemRandom().randrange(1, 10**9)
