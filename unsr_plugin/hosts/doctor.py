"""`unsr doctor`: each check gives a finding, and each bad finding a remedy."""

from __future__ import annotations

import io
import os
import platform
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Callable, Iterator

from packaging.requirements import Requirement

from unsr_plugin import config as configs
from unsr_plugin.errors import UnsrError
from unsr_plugin.hosts import installer, patches

GRADIENT_TOLERANCE = 1e-3


@dataclass
class Finding:
    level: str  # ok, note or problem
    topic: str
    text: str


class Note(UnsrError):
    """Worth knowing, but no obstacle."""


def _finding(topic: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", topic, check())
    except UnsrError as error:
        return Finding("note" if isinstance(error, Note) else "problem", topic, str(error))


def examine(checkout: Path | None, play: str | None, env_config: str) -> Iterator[Finding]:
    packages = _finding("packages", _packages)
    yield packages
    if packages.level == "problem":
        return
    if checkout:
        host = _finding("host", partial(_host, checkout))
        yield host
        checkout = checkout if host.level == "ok" else None
    if configs.environment(env_config)["env"] == "sc2":
        for topic, check in (("smac", _smac), ("StarCraft II", _game), ("maps", _maps)):
            finding = _finding(topic, check)
            yield finding
            if finding.level != "ok":
                break
    yield _finding("database", _database)
    yield _finding("device", _device)
    if play:
        yield _finding("play", partial(_play, checkout, env_config, play))


def _packages() -> str:
    found = [f"Python {platform.python_version()}"]
    for requirement in map(Requirement, metadata.requires("unsr-plugin") or []):
        if requirement.marker:
            continue
        try:
            version = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            version = None
        if not version or not requirement.specifier.contains(version, prereleases=True):
            state = f"is at {version}" if version else "is missing"
            raise UnsrError(f"{requirement.name} {state}: run pip install '{requirement}'.")
        found.append(f"{requirement.name} {version}")
    return ", ".join(found)


def _host(checkout: Path) -> str:
    name = patches.recognise(checkout).name
    if installer.plan_install(checkout).changes:
        raise UnsrError(f"{name} lacks this version's edits: run unsr install {checkout}.")
    sys.path.insert(0, str(checkout.resolve() / "src"))
    try:
        with redirect_stdout(io.StringIO()):
            import_module("run")
    except Exception as error:
        remedy = "Install it" if isinstance(error, ImportError) else "Mend that"
        raise UnsrError(f"{name} cannot start: {error!r}. {remedy}, and check again.") from None
    return f"{name}, with UNSR installed and up to date"


def _smac() -> str:
    from unsr_plugin.envs import env_class

    install = "pip install git+https://github.com/oxwhirl/smac.git"
    spec = util.find_spec("smac")
    if spec is None:
        level = Note if util.find_spec("jaxmarl") else UnsrError  # SMAX needs none of this
        raise level(f"not installed. For StarCraft II, add the extra sc2 and run {install}.")
    if not any(Path(folder, "env").is_dir() for folder in spec.submodule_search_locations or []):
        raise UnsrError(f"this is PyPI's AutoML package: run pip uninstall smac, then {install}.")
    env_class("sc2")
    return "the StarCraft one"


def _game() -> str:
    from unsr_plugin.envs import make_env, smac

    return smac.game_build(make_env("sc2"))


def _maps() -> str:
    from pysc2 import maps, run_configs
    from smac.env.starcraft2.maps.smac_maps import get_smac_map_registry

    game, names, missing = run_configs.get(), get_smac_map_registry(), []
    for name in names:
        try:
            game.map_data(maps.get(name).path)
        except (OSError, ValueError):
            missing.append(name)
    if missing:
        level = UnsrError if len(missing) == len(names) else Note
        raise level(f"put the files for {', '.join(missing)} in $SC2PATH/Maps/SMAC_Maps.")
    return f"all {len(names)} are there"


def _database() -> str:
    from unsr_plugin.tracking import mongo

    if not os.environ.get(mongo.URL_VARIABLE):
        raise Note(f"runs go to files only. For a copy in MongoDB, set {mongo.URL_VARIABLE}.")
    database = mongo.database_from_environment()
    database.check()
    return f"MongoDB at {database.where}"


def _device() -> str:
    import torch

    from unsr_plugin import resolving, threads
    from unsr_plugin.hosts import selfcheck
    from unsr_plugin.running.resources import choose_device

    device = choose_device(use_cuda=True)
    if device.type == "cpu":
        return f"no GPU; CPU threads for updates: {threads.take_from_torch()}"
    gap = selfcheck.gradient_gap(resolving.resolve(configs.BASE, "sc2", {}), device)
    verdict = f"an update on {torch.cuda.get_device_name()} is {gap:.0e} from the CPU's"
    if not gap < GRADIENT_TOLERANCE:
        raise UnsrError(f"{verdict}. Set use_cuda=False, and report this with your versions.")
    return verdict


def _play(checkout: Path | None, env_config: str, map_name: str) -> str:
    from unsr_plugin import resolving
    from unsr_plugin.envs import make_env, probe
    from unsr_plugin.hosts import registry, selfcheck
    from unsr_plugin.running.resources import choose_device
    from unsr_plugin.running.workers import in_child

    config = resolving.resolve(configs.BASE, env_config, {"env_args.map_name": map_name})
    factory = registry.env_factory(config["env"]) if checkout else partial(make_env, config["env"])
    if checkout and "common_reward" in configs.read_yaml(checkout / "src/config/default.yaml"):
        factory = partial(make_env, config["env"])  # EPyMARL only wraps the same classes
    facts = in_child(lambda: probe.probe(probe.build_env(config, factory), config))
    return selfcheck.play_and_update(config, factory, facts, choose_device(use_cuda=True))
