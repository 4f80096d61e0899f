"""`unsr evaluate`: plays a checkpoint's greedy policy."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from unsr_plugin import parts, resolving
from unsr_plugin.envs import probe, smac
from unsr_plugin.errors import UnsrError
from unsr_plugin.learning.checkpoints import Checkpoint, locate
from unsr_plugin.learning.controller import Controller
from unsr_plugin.running.supervisor import supervised
from unsr_plugin.settings import Settings
from unsr_plugin.standalone.processes import EnvProcesses
from unsr_plugin.standalone.runner import Played, Runner, start_envs, summarise

CHANGEABLE = (
    "env_args",
    "layout",
    "test_nepisode",
    "test_noise",
    "seed",
    "batch_size_run",
    "load_step",
)
Z_95 = 1.959964


@dataclass
class Trial:
    """A checkpoint's policy, and the env that it is to play."""

    saved: Checkpoint
    config: dict[str, Any]
    env: Any
    facts: probe.EnvFacts
    controller: Controller

    @classmethod
    def open(cls, path: Path, updates: Mapping[str, str]) -> Trial:
        step = resolving.apply_updates({"load_step": 0}, _only(updates, "load_step"))["load_step"]
        saved = Checkpoint(locate(path, step))
        movable = [key for key in parts.KEYS if parts.is_users(saved.config[key])]  # with its file
        changeable = [*CHANGEABLE, *movable]
        for key in updates:
            if key.split(".")[0] in resolving.KEYS.difference(changeable):
                raise UnsrError(f"{key} has no effect on play. These do: {', '.join(changeable)}.")
        config = resolving.apply_updates(saved.config, updates)
        config["env_args"].pop("seed", None)
        settings = Settings.read({**config, "runner": "parallel"})
        env = probe.build_env(config)
        facts = probe.probe(env, config)
        controller = Controller(facts.layout, settings)
        saved.load_policy_into(controller.agent)
        return cls(saved, {**config, **settings.model_dump()}, env, facts, controller)

    def play(self, count: int, replay_folder: Path | None = None) -> list[Played]:
        config, size = self.config, min(count, self.config["batch_size_run"])
        if replay_folder:
            if not smac.starcraft(self.env):
                raise UnsrError(
                    f"Only StarCraft II writes replays, and this env is {config['env']}."
                )
            env_args = {**config["env_args"], "replay_dir": str(replay_folder.resolve())}
            config, size = {**config, "env_args": env_args}, 1  # one game, so one file holds all
        with supervised() as supervisor:
            envs = start_envs(self.env, self.facts.layout, config, size, supervisor.workers)
            runner = Runner(envs, self.controller, self.facts.info["episode_limit"])
            played = runner.play(count, config["test_noise"], np.random.default_rng(config["seed"]))
            if replay_folder and isinstance(envs, EnvProcesses):
                envs.save_replay()
            envs.close()
        return played


def _only(updates: Mapping[str, str], key: str) -> dict[str, str]:
    return {key: updates[key]} if key in updates else {}


def wilson_interval(share: float, count: int) -> list[float]:
    slack = Z_95**2 / count
    centre = share + slack / 2
    half = math.sqrt(slack * share * (1 - share) + slack**2 / 4)
    return [max(0, (centre - half) / (1 + slack)), min(1, (centre + half) / (1 + slack))]


def bootstrap_interval(values: list[float]) -> list[float] | None:
    if len(values) < 2:
        return None
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean() for _ in range(2000)]
    return np.quantile(means, [0.025, 0.975]).tolist()


def evaluate(path: Path, updates: Mapping[str, str], replay_folder: Path | None) -> dict[str, Any]:
    """Test metrics under their usual names, with 95% intervals."""
    trial = Trial.open(path, updates)
    before = set(replay_folder.glob("*.SC2Replay")) if replay_folder else set()
    stats = [one.stats for one in trial.play(trial.config["test_nepisode"], replay_folder)]
    result: dict[str, Any] = {"checkpoint": str(trial.saved.folder), "n_episodes": len(stats)}
    result.update(summarise(stats, "test_"))
    result["test_return_interval"] = bootstrap_interval([entry["return"] for entry in stats])
    if "test_battle_won_mean" in result:
        result["test_battle_won_interval"] = wilson_interval(
            result["test_battle_won_mean"], len(stats)
        )
    if replay_folder:
        result["replay"] = str(max(set(replay_folder.glob("*.SC2Replay")) - before or before))
    return result
