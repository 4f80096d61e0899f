"""Runs a study's jobs on this machine, which they share."""

from __future__ import annotations

import os
import queue
from concurrent.futures import ThreadPoolExecutor

import joblib
import torch
from rich import filesize

from unsr_plugin.errors import UnsrError
from unsr_plugin.running import resources
from unsr_plugin.study.job import Attempt, Job


def shares(workers: int, cores: int, gpus: list[str]) -> list[dict[str, str]]:
    """Each worker's environment: its part of the cores, and the GPUs in turn."""
    environments = []
    for worker in range(workers):
        threads = max(1, cores // workers + (worker < cores % workers))
        gpu = {"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if gpus else {}
        environments.append({"OMP_NUM_THREADS": str(threads), **gpu})
    return environments


def _gpus() -> list[str]:
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else [str(index) for index in range(count)])[:count]


class LocalRuns:
    def __init__(self, jobs: list[Job], workers: int) -> None:
        workers = min(workers, len(jobs))
        needed = sum(sorted(job.replay_bytes for job in jobs)[-workers:])
        if needed > resources.memory_limit():
            raise UnsrError(
                f"The replays of {workers} runs at once take up to {filesize.decimal(needed)}, "
                "more than this machine has: lower --workers or buffer_size."
            )
        self._free: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        for share in shares(workers, joblib.cpu_count(), _gpus()):
            self._free.put(share)
        self._attempts: dict[str, Attempt] = {}
        self._stopped = False
        pool = ThreadPoolExecutor(workers)
        self._futures = {job.key: pool.submit(self._run, job) for job in jobs}

    def _run(self, job: Job) -> None:
        share = self._free.get()
        try:
            self._attempts[job.key] = attempt = Attempt(job, share)
            if not self._stopped:
                attempt.run()
        finally:
            self._free.put(share)

    def poll(self) -> dict[str, bool]:
        """For each job that has not ended, whether it is running yet."""
        for future in self._futures.values():
            if future.done():
                future.result()
        return {key: f.running() for key, f in self._futures.items() if not f.done()}

    def stop(self) -> None:
        self._stopped = True
        for attempt in list(self._attempts.values()):
            attempt.stop()
