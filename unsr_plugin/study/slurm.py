"""Runs a study's jobs as Slurm job arrays, through submitit."""

from __future__ import annotations

import getpass
import math
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import submitit

from unsr_plugin.errors import UnsrError
from unsr_plugin.study.job import Attempt, Job
from unsr_plugin.study.spec import Needs, Slurm

MINUTES = 24 * 60
BASE_GB, GB_PER_GAME = 4, 1  # the networks and a batch; each copy of StarCraft II
WARNING_SECONDS = 120  # before the time limit, in which to save
MAX_TIMEOUTS = 100
POLL_SECONDS = 5


class Task:
    """What runs on the node. A requeued one starts again here, and finds its own checkpoint."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> None:
        self._attempt = Attempt(self.job, {})
        status = self._attempt.run()
        if status > 128 or -status in (signal.SIGTERM, signal.SIGUSR2):
            time.sleep(5)  # interrupted: submitit's own signal may be on its way, to requeue us
        if status:
            sys.exit(f"The run ended with status {status}: see {self.job.log}")

    def checkpoint(self) -> Any:
        """submitit calls this, inside a signal handler, on pre-emption and near the time limit."""
        self._attempt.stop()
        with suppress(psutil.NoSuchProcess):
            if self._attempt.process:
                psutil.Process(self._attempt.process.pid).wait()
        return submitit.helpers.DelayedSubmission(Task(self.job))


def needs_of(job: Job, slurm: Slurm) -> Needs:
    envs = job.config["batch_size_run"]
    games = envs if job.config["env"].startswith("sc2") else 0
    memory = math.ceil(job.replay_bytes / 2**30 + BASE_GB + GB_PER_GAME * games)
    needs = {"minutes": MINUTES, "memory_gb": memory, "gpus": 0, "cpus": envs + 1}
    for given in (slurm, slurm.for_map.get(job.config["env_args"]["map_name"], Needs())):
        needs.update(given.model_dump(include=set(needs), exclude_none=True))
    return Needs(**needs)


class SlurmRuns:
    def __init__(self, jobs: list[Job], partition: str, slurm: Slurm, at_once: int | None) -> None:
        if submitit.SlurmExecutor.affinity() < 0:
            raise UnsrError("Slurm's commands are not on the PATH: run this on a login node.")
        arrays = defaultdict(list)  # the jobs of one array all ask for the same
        for job in jobs:
            arrays[needs_of(job, slurm), job.resumable].append(job)
        self._ids: dict[str, str] = {}
        self._polled, self._queued = -math.inf, {job.key: False for job in jobs}
        try:
            for (needs, resumable), members in arrays.items():
                folder = Path(members[0].config["local_results_path"], "slurm")
                # A run that cannot resume would only run out of time again.
                executor = submitit.SlurmExecutor(folder, max_num_timeout=MAX_TIMEOUTS * resumable)
                executor.update_parameters(**_parameters(needs, slurm, partition, at_once))
                submitted = executor.submit_array([Task(job) for job in members])
                self._ids.update({job.key: one.job_id for job, one in zip(members, submitted)})
        except submitit.core.utils.FailedJobError as error:
            self.stop()
            reason = " ".join(str(error).split())
            raise UnsrError(
                f"Slurm refused the jobs ({reason}): mend `slurm` in the study."
            ) from None

    def poll(self) -> dict[str, bool]:
        """From squeue, since submitit's own watch needs an accounting database."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            command = [
                "squeue",
                "--array",
                "--noheader",
                "--format=%i %T",
                "--user",
                getpass.getuser(),
            ]
            answer = subprocess.run(command, capture_output=True, text=True)
            self._polled = time.monotonic()
            if answer.returncode == 0:  # a busy controller may not answer
                states = dict(line.split() for line in answer.stdout.splitlines())
                self._queued = {
                    k: states[i] == "RUNNING" for k, i in self._ids.items() if i in states
                }
        return self._queued

    def stop(self) -> None:
        if self._ids:
            subprocess.run(["scancel", *self._ids.values()], capture_output=True)


def _parameters(needs: Needs, slurm: Slurm, partition: str, at_once: int | None) -> dict[str, Any]:
    assert needs.minutes
    assert needs.memory_gb
    parameters = {
        "job_name": "unsr",
        "partition": partition,
        "time": needs.minutes,
        "mem": f"{math.ceil(needs.memory_gb * 1024)}MB",
        "cpus_per_task": needs.cpus,
        "gres": f"gpu:{needs.gpus}" if needs.gpus else None,
        "signal_delay_s": min(WARNING_SECONDS, needs.minutes * 10),
        "array_parallelism": at_once,
        "additional_parameters": {"requeue": True},
        **slurm.model_dump(include={"account", "qos", "constraint", "setup"}),
    }
    return {name: value for name, value in parameters.items() if value is not None}
