"""Env steps, whole runs, checkpoints, and every command from start to finish."""

from __future__ import annotations

import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, Callable
from unittest import mock

import numpy as np

from benchmarks import workloads
from benchmarks.support import checkout, header, patched_pymarl2, python, row
from unsr_plugin import config as configs
from unsr_plugin import resolving
from unsr_plugin.envs import make_env, probe
from unsr_plugin.envs.watched import WatchedEnv
from unsr_plugin.errors import UnsrError
from unsr_plugin.learning.checkpoints import Checkpoint, locate
from unsr_plugin.learning.contract import Metrics
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.learner import Learner
from unsr_plugin.running.keeper import EPISODE_KEYS, Keeper
from unsr_plugin.settings import Settings
from unsr_plugin.standalone.replay import Replay

UNSR = ["-m", "unsr_plugin"]
NAMES = ["--config=unsr", "--env-config=smax"]


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _any_action(available: np.ndarray) -> np.ndarray:
    return (np.random.random(np.shape(available)) * available).argmax(-1)


def _overhead(env_config: str, map_name: str, steps: int) -> tuple[float, float]:
    """Seconds a step inside the env's own methods, and in all, with what a runner asks for."""
    config = resolving.resolve("unsr", env_config, {"env_args.map_name": map_name})
    adapter, own, depth = probe.build_env(config), [0.0], [0]
    probe.game_build(adapter)

    def clocked(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            depth[0] += 1
            started, result = time.perf_counter(), method(*args)
            depth[0] -= 1
            own[0] += (time.perf_counter() - started) * (depth[0] == 0)
            return result

        return call

    for name in ("step", "get_obs", "get_state", "get_avail_actions"):
        if hasattr(adapter.env, name):
            setattr(adapter.env, name, clocked(getattr(adapter.env, name)))
    env, total, inside, done = WatchedEnv(lambda **_: adapter, None, {"seed": 0}), 0.0, 0.0, True
    for _ in range(steps):
        if done:
            env.reset()
        actions, own[0], started = (
            _any_action(env.get_avail_actions()).tolist(),
            0.0,
            time.perf_counter(),
        )
        done = env.step(actions)[1]
        env.get_obs(), env.get_state(), env.get_avail_actions()
        total, inside = total + time.perf_counter() - started, inside + own[0]
    env.close()
    return inside / steps, total / steps


def _smax(map_name: str, size: int) -> tuple[float, float]:
    env_args = {**configs.environment("smax")["env_args"], "map_name": map_name}
    batch, running = make_env("smax", **env_args).make_batch(size), np.arange(size)
    actions = _any_action(batch.reset(0, size).avail_actions).astype(np.int32)
    batch.step(actions, running)
    pairs = [
        (
            seconds(lambda: batch._advance(batch._carry, actions)[1].block_until_ready()),
            seconds(lambda: batch.step(actions, running)),
        )
        for _ in range(300)
    ]
    return statistics.median(own for own, _ in pairs), statistics.median(all_ for _, all_ in pairs)


def envs() -> None:
    header("env", "own step, ms", "our adapter adds")
    cases: dict[str, Callable[[], tuple[float, float]]] = {
        "SMAX 2s3z, 8 envs": lambda: _smax("2s3z", 8),
        "SMAX 2s3z, 1 env": lambda: _smax("2s3z", 1),
        "SMAX 27m_vs_30m, 8 envs": lambda: _smax("27m_vs_30m", 8),
        "SMAClite 2s3z": lambda: _overhead("smaclite", "2s3z", 300),
        "SMAClite MMM2": lambda: _overhead("smaclite", "MMM2", 100),
        "simple_spread": lambda: _overhead("simple_spread", "simple_spread", 3000),
        "SMACv2 protoss_5_vs_5": lambda: _overhead("sc2v2", "protoss_5_vs_5", 200),
    }
    for label, measure in cases.items():
        try:
            own, total = measure()
            row(label, 1e3 * own, f"{total / own - 1:.1%}")
        except UnsrError:
            row(label, "not installed", "")


def _rate(results: Path) -> tuple[float, dict[str, Any]]:
    """Steps a second from the first update on, and what the newest run says of itself."""
    run = max(results.glob("sacred/**/run.json"), key=lambda path: path.stat().st_mtime)
    loss = json.loads(run.with_name("metrics.json").read_text())["loss_td"]
    span = np.diff(np.array(loss["timestamps"], "datetime64[us]")).sum() / np.timedelta64(1, "s")
    return (loss["steps"][-1] - loss["steps"][0]) / span, json.loads(run.read_text())["meta"][
        "unsr"
    ]


def runs() -> None:
    header("whole run on SMAX, all cores", "steps a second", "updates", "acting", "other")
    with tempfile.TemporaryDirectory() as name, patched_pymarl2() as host:
        for map_name, steps in (("3m", 20_000), ("2s3z", 30_000), ("10m_vs_11m", 8_000)):
            settings = [
                "with",
                f"env_args.map_name={map_name}",
                f"t_max={steps}",
                "learner_log_interval=500",
            ]
            python([*UNSR, "train", *NAMES, *settings], Path(name))
            rate, facts = _rate(Path(name, "results"))
            row(
                f"`unsr train`, {map_name}",
                rate,
                *(f"{facts['time'][k]:.0%}" for k in ("updates", "acting", "other")),
            )
        if host:
            settings = ["with", "env_args.map_name=2s3z", "t_max=12000", "learner_log_interval=500"]
            python(["src/main.py", *NAMES, *settings], host)
            row("in PyMARL2, 2s3z", _rate(host / "results")[0], "", "", "")


def _checkpoints(folder: Path, workload: str, episodes: int) -> None:
    battles, config = workloads.load(workload), resolving.resolve("unsr", "sc2", {})
    settings, batch = Settings.read(config), battles.batch(8, "cpu")
    batch["avail_actions"] = batch["avail_actions"].bool()
    replay, lengths = Replay(episodes), battles.arrays["lengths"]
    replay.extend(
        {k: batch[k][i % 8, : lengths[i % 8] + 1] for k in EPISODE_KEYS} for i in range(episodes)
    )
    learner = Learner(Controller(battles.layout, settings), Metrics(), config)
    keeper = Keeper(folder / workload, settings, learner, replay, mock.Mock(facts={}))
    keeper.progress.t_env = 1
    saving = seconds(keeper.save)
    size = sum(path.stat().st_size for path in keeper.folder.rglob("*.th")) / 1e9
    row(f"checkpoint of {workload}, {size:.1f} GB with its replay: save", saving)
    row("the same: resume", seconds(lambda: keeper.resume(Checkpoint(locate(keeper.folder)))))
    shutil.rmtree(keeper.folder)


def _many_runs(folder: Path, source: Path) -> None:
    """A thousand runs of a thousand tests, shaped like a real one."""
    rng, steps = np.random.default_rng(0), list(range(0, 10_000_000, 10_000))
    config, metrics = (
        json.loads((source / f"{name}.json").read_text()) for name in ("config", "metrics")
    )
    stamps = metrics["test_return_mean"]["timestamps"][:1] * len(steps)
    others = {"steps": steps, "values": rng.random(len(steps)).tolist(), "timestamps": stamps}
    rest = json.dumps({f"metric_{number}": others for number in range(14)})[:-1]
    for number in range(1000):
        run = folder / str(number)
        run.mkdir(parents=True)
        config.update(
            name=f"config_{number % 10}", seed=number, env_args={"map_name": f"map_{number // 100}"}
        )
        wins = json.dumps(
            {**others, "values": np.sort(rng.integers(33, size=len(steps)) / 32).tolist()}
        )
        (run / "config.json").write_text(json.dumps(config))
        (run / "metrics.json").write_text(f'{rest}, "test_battle_won_mean": {wins}}}')
        shutil.copy(source / "run.json", run)


def commands() -> None:
    header("command", "seconds")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def command(label: str, *words: Any) -> None:
            row(f"`unsr {words[0]}`{label}", seconds(lambda: python([*UNSR, *words], folder)))

        command("", "--help")
        if source := checkout("PYMARL2_PATH"):
            shutil.copytree(source / "src", folder / "host/src")
            command("", "install", "host")
            command("", "uninstall", "host")
        command("", "doctor", "--env-config=smax")
        command(" on SMAX", "layout", "--env-config=smax")
        command(" on SMAX 3m, to its first checkpoint", "train", *NAMES, "with", "t_max=1")
        (saved,) = folder.glob("results/models/*")
        command(", 32 episodes", "evaluate", saved)
        command("", "explain", saved)
        study = {
            "configs": ["unsr", "rnn_qmix"],
            "env_config": "smax",
            "maps": ["3m", "8m"],
            "seeds": list(range(250)),
        }
        (folder / "study.yaml").write_text(json.dumps(study))
        command(" `--dry-run`, 1,000 runs", "sweep", "study.yaml", "--dry-run")
        command(", one run", "report", "results", "--out=small")
        _many_runs(folder / "many", folder / "results/sacred/3m/unsr/1")
        command(", 1,000 runs of 1,000 tests", "report", "many", "--out=large")
        _checkpoints(folder, "2s3z", 5000)
        _checkpoints(folder, "27m_vs_30m", 5000)
