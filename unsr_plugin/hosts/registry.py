"""The entries that we add to a host's registries, with PyMARL's signatures.

`package` is the prefix of the host's imports: empty for a checkout.
"""

from __future__ import annotations

import atexit
import shutil
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable, Mapping

import yaml

from unsr_plugin import config as configs
from unsr_plugin import parts
from unsr_plugin.envs import FAMILIES, accepted, needing, probe
from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.hosts import adapters
from unsr_plugin.layout import EntityLayout
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.learner import Learner
from unsr_plugin.models import mixers
from unsr_plugin.running.workers import fork_by_default
from unsr_plugin.settings import AgentSettings

ZOO = "pymarlzooplus."

# A host's settings that our learner cannot honour: the value that it needs, and why.
REQUIRED = {
    "common_reward": (True, "UNSR needs a team reward"),
    "use_per": (False, "unsr_learner has no prioritised replay"),
    "prioritized_buffer": (False, "unsr_learner has no prioritised replay"),
    "standardise_rewards": (False, "unsr_learner takes rewards as they are"),
    "standardise_returns": (False, "unsr_learner takes returns as they are"),
}


def with_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    """A host's config, or an older copy of ours, lacks some of our keys."""
    return {**configs.algorithm(configs.BASE), **config}


def check_honoured(config: Mapping[str, Any]) -> None:
    for key, (needed, reason) in REQUIRED.items():
        if config.get(key, needed) != needed:
            raise UnsrError(f"{reason}: set {key}={needed}.")


def env_factory(name: str, package: str = "") -> Callable[..., Any]:
    module = import_module(f"{package}envs")
    if parts.is_users(name):
        return partial(adapters.hosted_env, name)
    on_demand = {"sc2": "register_smac", "sc2v2": "register_smacv2"}.get(name, "")  # EPyMARL's
    with needing(name):
        getattr(module, on_demand, lambda: None)()
    if name not in module.REGISTRY:
        raise unknown("env", name, module.REGISTRY)
    return module.REGISTRY[name]


def build_env(config: Mapping[str, Any], package: str = "") -> Any:
    """A second env from the host's own class: the runner's lives in a worker."""
    extras = {key: config[key] for key in adapters.EPYMARL_ENV_ARGS if key in config}
    return probe.build_env(config, partial(env_factory(config["env"], package), **extras))


def find_layout(env: Any, config: Mapping[str, Any]) -> EntityLayout:
    return probe.find_layout(
        env, {**config, "layout": config.get("layout") or adapters.toy_layout(env)}
    )


def controller(scheme: dict, groups: dict, args: Any, package: str = "") -> Controller:
    config = with_defaults(vars(args))
    layout = config.get("entity_layout") or find_layout(build_env(config, package), config)
    if scheme["obs"]["vshape"] not in (layout.obs_size, (layout.obs_size,)):
        raise UnsrError(
            f"The entity layout does not add up: it has {layout.obs_size} values, but the host's "
            f"observations have {scheme['obs']['vshape']}. Make the env's segment sizes agree."
        )
    vars(args).setdefault("evaluation_epsilon", config["test_noise"])  # some hosts' name for it
    selectors = import_module(f"{package}components.action_selectors").REGISTRY
    kind = adapters.ZooController if package == ZOO else adapters.MovableController
    return kind(layout, AgentSettings.read(config), selectors[args.action_selector](args))


def learner(mac: Any, scheme: dict, logger: Any, args: Any, package: str = "") -> Learner:
    if not isinstance(mac, Controller):
        raise UnsrError("unsr_learner trains our controller only: set mac=unsr_agent.")
    config = with_defaults(vars(args))
    config.pop("entity_layout", None)
    check_honoured(config)
    add_host_mixers(mac.layout, package)
    return adapters.FetchingLearner(mac, logger, config)


def add_host_mixers(layout: EntityLayout, package: str = "") -> None:
    """Offer the host's Qatten, with the sizes in the host's own config for it."""
    source = Path(import_module(f"{package}envs").__path__[0]).parent
    file = source / "config" / "algs" / "qatten.yaml"

    def qatten(args: Any) -> Any:
        sizes = {**configs.read_yaml(file), "agent_own_state_size": layout.state_width_per_agent}
        args = SimpleNamespace(**{**sizes, **vars(args)})
        if not args.agent_own_state_size:
            raise UnsrError("Qatten needs mixer_args.agent_own_state_size for this env: set it.")
        return import_module(f"{package}modules.mixers.qatten").QattenMixer(args)

    if file.exists():
        mixers.REGISTRY["qatten"] = qatten


def envs(make: Callable[..., Any] = adapters.hosted_env) -> dict[str, Callable[..., Any]]:
    """Each also as unsr_NAME, for a host that has an env of that name itself."""
    return {
        prefix + family: partial(make, family) for family in FAMILIES for prefix in ("", "unsr_")
    }


def optional_env(family: str, module: str, name: str) -> Callable[..., Any]:
    """A host's env class, imported on first use: SMAC and SMACv2 cannot share a process."""

    def make(**env_args: Any) -> Any:
        with needing(family):
            constructor = getattr(import_module(module), name)
        return constructor(**accepted(constructor, env_args))

    return make


def register() -> None:
    """Add UNSR to the registries of the host that this process has imported, or can import."""
    package = ZOO if ZOO[:-1] in sys.modules else ""
    try:
        modules = [import_module(package + name) for name in ("controllers", "learners", "envs")]
    except ModuleNotFoundError as error:
        if error.name != "controllers":
            raise
        raise UnsrError(
            "There is no host to register in: first import pymarlzooplus, or put a checkout's src "
            "folder on sys.path."
        ) from None
    modules[0].REGISTRY["unsr_agent"] = partial(controller, package=package)
    modules[1].REGISTRY["unsr_learner"] = partial(learner, package=package)
    for name, factory in envs(adapters.zoo_env if package else adapters.hosted_env).items():
        modules[2].REGISTRY.setdefault(name, factory)
    fork_by_default()


def config_path(name: str) -> str:
    """A shipped config or env config, as an unedited host's --config or --env-config takes it."""
    folder = Path(tempfile.mkdtemp(prefix="unsr-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if name in configs.names(configs.SHIPPED / "envs"):
        settings = configs.environment(name)
        settings["env"] = f"unsr_{settings['env']}"
    else:
        settings = configs.algorithm(name)
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    return str(folder / "config")
