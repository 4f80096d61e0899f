"""What a patched host's main.py calls: everything that happens before sacred's run starts."""

from __future__ import annotations

import inspect
import logging
import sys
from contextlib import contextmanager
from importlib import import_module, util
from pathlib import Path
from typing import Any, Iterator

from unsr_plugin import config as configs
from unsr_plugin import resolving
from unsr_plugin.envs import probe
from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.hosts import hooks, registry
from unsr_plugin.learning import checkpoints
from unsr_plugin.running import resources
from unsr_plugin.running.keeper import checkpoint_to_resume, rehearse
from unsr_plugin.running.workers import in_child
from unsr_plugin.settings import Settings
from unsr_plugin.tracking.recorder import observe, tensorboard_writer

log = logging.getLogger("unsr")
read_yaml = configs.read_config

ONLY_PRINTING = {"print_config", "save_config", "print_dependencies", "help", "-h", "--help"}

# Hosts set the root logger to DEBUG, at which these fill the console and the record.
for _library in ("git", "jax", "matplotlib", "numba", "pymongo"):
    logging.getLogger(_library).setLevel(logging.WARNING)


@contextmanager
def _in_one_line() -> Iterator[None]:
    try:
        yield
    except UnsrError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt as interruption:
        sys.exit(getattr(interruption, "exit_status", 130))


def check_config_files(params: list[str], main_file: str) -> None:
    given = dict(word.split("=", 1) for word in params if "=" in word)
    with _in_one_line():
        for option, folder in (("--config", "algs"), ("--env-config", "envs")):
            if option not in given:
                raise UnsrError(f"{option}=NAME is missing from the command.")
            known = Path(main_file).parent / "config" / folder
            if not (known / f"{given[option]}.yaml").is_file():
                raise unknown(option[2:].replace("-", " "), given[option], configs.names(known))
            read_yaml(known / f"{given[option]}.yaml")


def launch(experiment: Any, params: list[str], config: dict[str, Any], main_file: str) -> None:
    source = Path(main_file).resolve().parent
    start = params.index("with") + 1 if "with" in params else len(params)
    stop = next((at for at in range(start, len(params)) if params[at].startswith("-")), len(params))
    words = params[start:stop]
    with _in_one_line():
        for word in words:
            if word.endswith((".yaml", ".yml", ".json")) and "=" not in word:  # sacred's grammar
                config = configs.merge(config, read_yaml(word))
        updates = configs.parse_updates(w for w in words if "=" in w or not Path(w).is_file())
        defaults = read_yaml(source / "config" / "default.yaml")
        config = settle(config, updates, defaults)
        if ONLY_PRINTING.isdisjoint(params[1:start]):
            hooks.Run.planned = _plan(config, source.parent)
        experiment.add_config(config)
        observe(experiment, _record_folder(config, defaults))
        # Sacred gets the values as they were understood, so the record holds what really ran.
        understood = [f"{key}={_lookup(config, key)!r}" for key in updates]
        head = [word for word in params[:start] if word != "with" or understood]
        experiment.run_commandline([*head, *understood, *params[stop:]])


def _record_folder(config: dict[str, Any], host_defaults: dict[str, Any]) -> Path | None:
    """The host's own choice, unless results are sent elsewhere, which most hosts overlook."""
    if config["local_results_path"] == host_defaults["local_results_path"]:
        return None
    return configs.record_folder(config)


def _lookup(config: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        config = config[key]
    return config


def settle(
    config: dict[str, Any], updates: dict[str, str], host_defaults: dict[str, Any]
) -> dict[str, Any]:
    """The run's final config. The host's own algorithms get theirs typed, but not judged."""
    chosen = {key: updates.get(key, config.get(key)) for key in ("mac", "learner")}
    if chosen["mac"] == "unsr_agent" or chosen["learner"] == "unsr_learner":
        config = registry.with_defaults(config)
    config = resolving.apply_updates({"seed": None, **config}, updates)
    if config["checkpoint_path"] and (config["evaluate"] or config["save_replay"]):
        # The parallel runner logs uneven groups of episodes, and writes no replay.
        config.update(runner="episode", batch_size_run=1)
    if config["learner"] == "unsr_learner":
        registry.check_honoured(config)
        _check_selector(config)
        config = resolving.check(config, updates, host_defaults)
    if config["seed"] is None:
        config["seed"] = resolving.new_seed()
    return config


def _probe(config: dict[str, Any]) -> tuple[probe.EnvFacts | None, str | None]:
    env = registry.build_env(config)
    layout = registry.find_layout(env, config) if config["mac"] == "unsr_agent" else None
    game_build = probe.game_build(env)
    return probe.EnvFacts(layout, env.get_env_info(), game_build) if layout else None, game_build


def _check_selector(config: dict[str, Any]) -> None:
    source = inspect.getsource(import_module("components.action_selectors"))
    if config["test_noise"] and "test_noise" not in source and "evaluation_epsilon" not in source:
        raise UnsrError("This host's tests are always greedy: set test_noise=0.")


def _plan(config: dict[str, Any], checkout: Path) -> hooks.Plan:
    """Find out, before a record or a worker exists, whether the run can go ahead."""
    facts, game_build = in_child(lambda: _probe(config))
    plan = hooks.Plan(checkout, game_build, facts, resources.choose_device(config["use_cuda"]))
    only_the_hosts = util.find_spec("tensorboard_logger") and not util.find_spec("tensorboard")
    if config["use_tensorboard"] and not only_the_hosts:
        plan.our_tensorboard = bool(tensorboard_writer())
    if config["checkpoint_path"]:
        plan.checkpoint = checkpoints.locate(config["checkpoint_path"], config["load_step"])
    if config["learner"] == "unsr_learner" and facts:
        plan.settings = settings = Settings.read(config)
        registry.add_host_mixers(facts.layout)
        rehearse(config, facts.layout, checkpoint_to_resume(settings))
        if not (settings.evaluate or settings.save_replay):
            size = resources.replay_bytes(facts.info, settings.buffer_size, host=True)
            log.info(resources.check_replay(size, settings.buffer_size))
    return plan
