"""The training loop: play, store, update, test."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch

from unsr_plugin.running.keeper import Keeper
from unsr_plugin.running.signals import Brake
from unsr_plugin.standalone.display import Display
from unsr_plugin.standalone.replay import Replay, as_batch
from unsr_plugin.standalone.runner import Runner, summarise
from unsr_plugin.standalone.selector import annealed
from unsr_plugin.tracking.recorder import Recorder

log = logging.getLogger("unsr")


class Stream(IntEnum):
    PLAY, TEST, SAMPLE = range(3)


def _due(t_env: int, last: int | None, interval: int) -> bool:
    return last is None or t_env - last >= interval


@dataclass
class Loop:
    runner: Runner
    replay: Replay
    keeper: Keeper
    recorder: Recorder
    display: Display
    brake: Brake
    device: torch.device

    def __post_init__(self) -> None:
        self.settings, self.progress = self.keeper.settings, self.keeper.progress
        self._update_seconds = 0.0

    def run(self) -> None:
        progress, settings = self.progress, self.settings
        self._test_if_due()
        self._started = time.perf_counter()  # after the first test, which compiles
        self.runner.network_seconds = 0.0
        while progress.t_env <= settings.t_max:
            self._play_and_learn()
            self._test_if_due()
            self.brake.hold()
            self.keeper.save_if_due()
            self.brake.release()
        seconds = time.perf_counter() - self._started
        updates, acting = self._update_seconds / seconds, self.runner.network_seconds / seconds
        split = {"updates": updates, "acting": acting, "other": 1 - updates - acting}
        self.recorder.facts["time"] = {"seconds": seconds, **split}
        shares = ", ".join(f"{name} {share:.0%}" for name, share in split.items())
        log.info("Trained for %.0f s on %s: %s.", seconds, self.device, shares)

    def _rng(self, stream: Stream) -> np.random.Generator:
        """Random streams follow from the counters, so a checkpoint need not hold their state."""
        return np.random.default_rng([self.settings.seed or 0, stream, self.progress.episode])

    def _log(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self.recorder.log_stat(name, value, self.progress.t_env)

    def _play_and_learn(self) -> None:
        progress, s = self.progress, self.settings
        epsilon = annealed(s.epsilon_start, s.epsilon_finish, s.epsilon_anneal_time, progress.t_env)
        played = self.runner.play(s.batch_size_run, epsilon, self._rng(Stream.PLAY))

        self.brake.hold()
        self.replay.extend(one.episode for one in played)
        progress.t_env += sum(int(one.stats["ep_length"]) for one in played)
        if len(self.replay) >= s.batch_size:
            rng = self._rng(Stream.SAMPLE)
            batch = as_batch(self.replay.sample(s.batch_size, rng), self.device)
            torch.manual_seed(rng.integers(2**31))  # for any randomness in a user's own parts
            started = time.perf_counter()
            self.keeper.learner.train(batch, progress.t_env, progress.episode)
            self._update_seconds += time.perf_counter() - started
        progress.episode += len(played)
        progress.unlogged += [one.stats for one in played]
        if _due(progress.t_env, progress.last_runner_log, s.runner_log_interval):
            self._log({**summarise(progress.unlogged), "epsilon": epsilon})
            progress.unlogged, progress.last_runner_log = [], progress.t_env
        if _due(progress.t_env, progress.last_log, s.log_interval):
            self._log({"episode": progress.episode})
            progress.last_log = progress.t_env
        self.display.update(progress.t_env, self.recorder.latest)
        self.brake.release()

    def _test_if_due(self) -> None:
        """At the start, at intervals, and on the final weights."""
        progress, s = self.progress, self.settings
        final = progress.t_env > s.t_max and progress.last_test != progress.t_env
        if not (final or _due(progress.t_env, progress.last_test, s.test_interval)):
            return
        played = self.runner.play(s.test_nepisode, s.test_noise, self._rng(Stream.TEST))
        self.brake.hold()
        self._log(summarise([one.stats for one in played], "test_"))
        progress.last_test = progress.t_env
        self.display.update(progress.t_env, self.recorder.latest)
        self.display.print_line()
        self.brake.release()
