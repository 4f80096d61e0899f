"""What a patched host's run loop calls. `registry_patches/common.yaml` says where, and why."""

from __future__ import annotations

import logging
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Callable, ClassVar, Iterator

import torch
from sacred.utils import SacredError

from unsr_plugin.envs.probe import EnvFacts
from unsr_plugin.errors import UnsrError
from unsr_plugin.hosts import adapters, registry
from unsr_plugin.hosts.replay import HostReplay
from unsr_plugin.learning.checkpoints import Checkpoint
from unsr_plugin.running.keeper import Keeper
from unsr_plugin.running.supervisor import Supervisor, supervised, unique_token
from unsr_plugin.running.workers import fork_by_default, seed_everything
from unsr_plugin.settings import Settings
from unsr_plugin.tracking import provenance
from unsr_plugin.tracking.recorder import Recorder

WATCHED_ENV = "unsr_watched"

log = logging.getLogger("unsr")


@dataclass
class Plan:
    """What the launcher found out before the run."""

    checkout: Path
    game_build: str | None
    facts: EnvFacts | None  # None with one of the host's own controllers
    device: torch.device
    our_tensorboard: bool = False
    checkpoint: Path | None = None
    settings: Settings | None = None  # None with one of the host's own learners


@dataclass
class Run:
    """The run in progress. The hooks are single lines in the host's code, and meet here."""

    planned: ClassVar[Plan | None] = None
    current: ClassVar[Run]

    plan: Plan
    supervisor: Supervisor
    recorder: Recorder
    checkpoints: Path


class Error(SacredError):
    """Sacred prints it without a traceback."""

    __module__ = "builtins"  # and so with no more than "Error:" before it


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except UnsrError as error:
        raise Error(str(error), print_traceback=False) from None


def supervise(loop: Callable[..., None], args: Any, logger: Any, sacred_run: Any) -> None:
    plan, recorder = Run.planned, Recorder(sacred_run)
    assert plan, "the host's main.py must start the run with unsr.launch"
    args.unique_token = unique_token(args.name)
    checkpoints = Path(args.local_results_path, "models", args.unique_token)
    recorder.facts["host_commit"] = provenance.host_commit(plan.checkout)
    digest = provenance.code_digest(vars(args), plan.checkout)
    recorder.describe(plan.game_build, digest, checkpoints, str(plan.device))
    if plan.our_tensorboard:
        recorder.use_tensorboard(Path(args.local_results_path, "tb_logs", args.unique_token))
    _log_through(recorder, logger)
    evaluating = _adjust(args, plan)
    seed_everything(args.seed)
    with recorder.capturing(), _plain_errors(), supervised() as supervisor:
        Run.current = Run(plan, supervisor, recorder, checkpoints)
        loop(args=args, logger=logger)
        if evaluating:
            results = ", ".join(f"{name} {value:.4f}" for name, value in recorder.latest.items())
            log.info("Played %d episodes: %s", args.test_nepisode, results)


def _log_through(recorder: Recorder, logger: Any) -> None:
    stock = logger.log_stat

    def log_stat(key: str, value: Any, t: int, to_sacred: bool = True) -> None:
        stock(key, float(value), t, to_sacred=False)
        if to_sacred:
            recorder.log_stat(key, value, t)

    logger.log_stat = log_stat


def _adjust(args: Any, plan: Plan) -> bool:
    """Switch off the parts of the host's loop that we take over. True if it is only to play."""
    evaluating = bool(plan.checkpoint and (args.evaluate or args.save_replay))
    if plan.facts:
        args.entity_layout = plan.facts.layout
    if plan.settings:
        args.save_model = False
    if plan.settings and not evaluating:
        args.checkpoint_path = ""
    elif plan.checkpoint:
        args.checkpoint_path, args.load_step = (
            str(plan.checkpoint.parent),
            int(plan.checkpoint.name),
        )
    if evaluating:
        args.buffer_size = 1
    return evaluating


class _Overridden:
    def __init__(self, args: Any, **overrides: Any) -> None:
        vars(self).update(overrides, _args=args)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_args"), name)


def make_runner(runner_class: Callable[..., Any], args: Any, logger: Any) -> Any:
    """The host's own runner, whose envs are made through our watch."""
    run, factory = Run.current, registry.env_factory(args.env)
    if run.plan.settings and hasattr(args, "common_reward"):
        factory = partial(adapters.keep_truncation, factory)
    layout = run.plan.facts.layout if run.plan.facts else None
    watched = partial(run.supervisor.workers.make_env, factory, layout)
    import_module("envs").REGISTRY[WATCHED_ENV] = watched
    fork_by_default()
    # With `evaluate`, PyMARL3's runners sleep for a second at every step.
    runner = runner_class(args=_Overridden(args, env=WATCHED_ENV, evaluate=False), logger=logger)
    if args.checkpoint_path and (args.evaluate or args.save_replay):
        runner.log_train_stats_t = float("inf")  # or it logs the first test episode by itself
    return runner


def setup_tensorboard(logger: Any, folder: str) -> None:
    """`supervise` sets ours up. The env of PyMARL2's README has only the host's own writer."""
    assert Run.planned
    if not Run.planned.our_tensorboard:
        logger.setup_tb(folder)


def begin(
    runner: Any, buffer: Any, learner: Any, episode: int, last_test: int, last_log: int
) -> tuple[int, int, int]:
    """Take over the checkpoints, and return the counters to start from."""
    run = Run.current
    if not run.plan.settings:
        return episode, last_test, last_log
    learner.config.update(dict(run.plan.settings))  # as given, before `_adjust`
    keeper = Keeper(run.checkpoints, run.plan.settings, learner, HostReplay(buffer), run.recorder)
    if run.plan.checkpoint:
        keeper.resume(Checkpoint(run.plan.checkpoint))
    run.supervisor.keeper, progress = keeper, keeper.progress
    runner.t_env = progress.t_env
    last_test = last_test if progress.last_test is None else progress.last_test
    return progress.episode, last_test, progress.last_log


def before_update(episodes: Any) -> None:
    supervisor = Run.current.supervisor
    if supervisor.keeper:
        supervisor.brake.hold()
        supervisor.keeper.progress.episode += episodes.batch_size


def after_update(t_env: int, last_test: int, last_log: int) -> None:
    supervisor = Run.current.supervisor
    if supervisor.keeper:
        progress = supervisor.keeper.progress
        progress.t_env, progress.last_test, progress.last_log = t_env, last_test, last_log
        supervisor.keeper.save_if_due()
        supervisor.brake.release()
