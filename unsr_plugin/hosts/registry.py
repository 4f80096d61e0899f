"""The entries that we add to a host's registries, with PyMARL's signatures."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

from unsr_plugin import config as configs
from unsr_plugin import parts
from unsr_plugin.envs import FAMILIES, check_arguments, make_env, needing, probe
from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.layout import EntityLayout
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.learner import Learner
from unsr_plugin.models import mixers
from unsr_plugin.settings import AgentSettings


def with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """A host's config, or an older copy of ours, lacks some of our keys."""
    return {**configs.algorithm(configs.BASE), **config}


def env_factory(name: str) -> Callable[..., Any]:
    registry = import_module("envs").REGISTRY
    if parts.is_users(name):
        return partial(make_env, name)
    if name not in registry:
        raise unknown("env", name, registry)
    return registry[name]


def build_env(config: dict[str, Any]) -> Any:
    """A second env from the host's own class: the runner's lives in a worker."""
    factory = env_factory(config["env"])
    check_arguments(getattr(factory, "keywords", {}).get("env", factory), config["env_args"])
    return probe.build_env(config, factory)


def controller(scheme: dict[str, Any], groups: dict[str, int], args: Any) -> Controller:
    config = with_defaults(vars(args))
    layout: EntityLayout = config.get("entity_layout") or probe.find_layout(build_env(config))
    if scheme["obs"]["vshape"] not in (layout.obs_size, (layout.obs_size,)):
        raise UnsrError(
            f"The entity layout does not add up: it has {layout.obs_size} values, but the host's "
            f"observations have {scheme['obs']['vshape']}. Make the env's segment sizes agree."
        )
    selector = import_module("components.action_selectors").REGISTRY[args.action_selector](args)
    return Controller(layout, AgentSettings.read(config), selector)


def learner(mac: Any, scheme: dict[str, Any], logger: Any, args: Any) -> Learner:
    if not isinstance(mac, Controller):
        raise UnsrError("unsr_learner trains our controller only: set mac=unsr_agent.")
    config = with_defaults(vars(args))
    config.pop("entity_layout", None)
    add_host_mixers(mac.layout)
    return Learner(mac, logger, config)


def add_host_mixers(layout: EntityLayout) -> None:
    """Offer the host's Qatten, with the sizes in the host's own config for it."""
    file = Path(import_module("envs").__path__[0]).parent / "config" / "algs" / "qatten.yaml"

    def qatten(args: Any) -> Any:
        sizes = {**configs.read_yaml(file), "agent_own_state_size": layout.state_width_per_agent}
        args = SimpleNamespace(**{**sizes, **vars(args)})
        if not args.agent_own_state_size:
            raise UnsrError("Qatten needs mixer_args.agent_own_state_size for this env: set it.")
        return import_module("modules.mixers.qatten").QattenMixer(args)

    if file.exists():
        mixers.REGISTRY["qatten"] = qatten


def envs() -> dict[str, Callable[..., Any]]:
    return {family: partial(make_env, family) for family in FAMILIES}


def optional_env(family: str, module: str, name: str) -> Callable[..., Any]:
    """A host's env class or, if its packages are missing, something that says so when called."""
    try:
        with needing(family):
            return getattr(import_module(module), name)
    except UnsrError as error:
        message = str(error)

    def missing(**_: Any) -> Any:
        raise UnsrError(message)

    return missing
