"""`unsr sweep`: runs what a study still lacks."""

from __future__ import annotations

import logging
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from unsr_plugin.errors import UnsrError
from unsr_plugin.running.signals import STOP_SIGNALS, Brake, handling
from unsr_plugin.study.job import Job, State
from unsr_plugin.study.local import LocalRuns
from unsr_plugin.study.planning import Planner
from unsr_plugin.study.spec import read_study

log = logging.getLogger("unsr")


class Runs(Protocol):
    def poll(self) -> dict[str, bool]:
        """For each job that has not ended, whether it is running yet."""

    def stop(self) -> None: ...


class Sweep:
    def __init__(self, path: Path, host: Path | None, on_code_change: str | None) -> None:
        self.study, self.on_code_change = read_study(path), on_code_change
        self.jobs = Planner(self.study, path.parent, host).jobs()
        for job in self.jobs:
            job.keep_other_code = on_code_change != "rerun"
        self.standings = [job.standing() for job in self.jobs]

    def listing(self) -> list[str]:
        return [
            f"{standing.state.value:<10} {job.label}{' (from other code)' * standing.other_code}"
            for job, standing in zip(self.jobs, self.standings)
        ]

    def run(self, workers: int | None, partition: str | None) -> None:
        changed = sum(standing.other_code for standing in self.standings)
        if changed and not self.on_code_change:
            raise UnsrError(
                f"The code has changed since {changed} of these runs: choose with "
                "--on-code-change keep or --on-code-change rerun."
            )
        pending = [
            job for job, s in zip(self.jobs, self.standings) if s.state is not State.COMPLETE
        ]
        counts = Counter(standing.state.value for standing in self.standings)
        log.info("%d runs: %s.", len(self.jobs), ", ".join(f"{n} {s}" for s, n in counts.items()))
        brake = Brake()
        brake.hold()  # a signal stops the runs, and we wait for their checkpoints
        with ExitStack() as stack:
            for number in STOP_SIGNALS:
                stack.enter_context(handling(number, brake.on_signal))
            if pending:
                runs = self._start(pending, workers, partition)
                stack.callback(runs.stop)
                _watch(runs, pending, brake)
        unfinished = [job for job in pending if job.standing().state is not State.COMPLETE]
        log.info("%d of %d runs are complete.", len(self.jobs) - len(unfinished), len(self.jobs))
        if brake.reason:
            log.info("Repeat the command to go on.")
            brake.release()
        if unfinished:
            lines = "".join(f"\n  {job.label}: see {job.log}" for job in unfinished)
            raise UnsrError(f"These runs failed:{lines}")

    def _start(self, jobs: list[Job], workers: int | None, partition: str | None) -> Runs:
        if partition is None:
            return LocalRuns(jobs, workers or 1)
        from unsr_plugin.study.slurm import SlurmRuns

        return SlurmRuns(jobs, partition, self.study.slurm, workers)


def _watch(runs: Runs, jobs: list[Job], brake: Brake) -> None:
    console = Console(stderr=True)
    columns = (BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    left, stopping = {job.key: job for job in jobs}, False
    bars: dict[str, TaskID] = {}
    display = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with display:
        overall = display.add_task("all runs", total=len(jobs))
        while left:
            if brake.reason and not stopping:
                log.info("Stopping the runs, which save first.")
                runs.stop()
                stopping = True
            queued = runs.poll()
            for key, job in list(left.items()):
                if queued.get(key) and key not in bars:
                    bars[key] = display.add_task(job.label, total=job.config["t_max"])
                    console.print(
                        f"started    {job.label}", markup=False, highlight=False, soft_wrap=True
                    )
                if queued.get(key) and console.is_terminal:
                    display.update(bars[key], completed=job.steps_done())
                if key not in queued:
                    del left[key]
                    display.advance(overall)
                    if key in bars:
                        display.remove_task(bars[key])
                    complete = job.standing().state is State.COMPLETE
                    if complete or not stopping:
                        word = "complete" if complete else "failed"
                        console.print(
                            f"{word:<10} {job.label}", markup=False, highlight=False, soft_wrap=True
                        )
            time.sleep(bool(left))
