"""One run of a study: what its records say of it, and running whatever is left to do."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, Mapping

from unsr_plugin.config import record_folder
from unsr_plugin.study.records import identity, read_json


class State(Enum):
    NEW = "to run"
    PARTIAL = "to resume"
    FAILED = "failed"
    COMPLETE = "complete"


@dataclass
class Standing:
    state: State
    checkpoints: str | None = None
    other_code: bool = False  # what there is came from code that has changed since


@dataclass
class Job:
    label: str
    command: list[str]
    config: dict[str, Any]
    code_digest: str
    replay_bytes: int
    cwd: Path
    keep_other_code: bool = True

    @cached_property
    def key(self) -> str:
        return _key(self.config)

    @property
    def resumable(self) -> bool:
        """A host's own learners save too little to go on from."""
        return self.config["learner"] == "unsr_learner" and self.config["save_model"]

    @property
    def log(self) -> Path:
        name = re.sub(r"[^\w.=-]+", "_", self.label)[-120:]
        return Path(self.config["local_results_path"], "logs", f"{name}_{self.key}.log")

    def records(self) -> list[Path]:
        """The runs with these very settings, newest first."""
        folder = record_folder(self.config)
        runs = [
            run for run in folder.glob("*") if run.name.isdecimal() and _key_of(run) == self.key
        ]
        return sorted(runs, key=lambda run: -int(run.name))

    def standing(self) -> Standing:
        runs = [read_json(folder / "run.json") for folder in self.records()]
        facts = [run.get("meta", {}).get("unsr", {}) for run in runs]
        usable = [
            (run.get("status"), fact, fact.get("code_digest", self.code_digest) != self.code_digest)
            for run, fact in zip(runs, facts)
        ]
        usable = [entry for entry in usable if self.keep_other_code or not entry[2]]
        complete = [other_code for status, _, other_code in usable if status == "COMPLETED"]
        if complete:
            return Standing(State.COMPLETE, other_code=all(complete))
        for status, fact, other_code in usable:
            if status == "FAILED":
                return Standing(State.FAILED)
            saved = fact.get("checkpoints")
            if self.resumable and saved and any(Path(saved).glob("[0-9]*")):
                return Standing(State.PARTIAL, saved, other_code)
        return Standing(State.NEW)

    def steps_done(self) -> int:
        info = next((read_json(folder / "info.json") for folder in self.records()), {})
        return max((steps[-1] for key, steps in info.items() if key.endswith("_T")), default=0)


def _key(config: Mapping[str, Any]) -> str:
    text = json.dumps([identity(config), config.get("seed")], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


_known_keys: dict[Path, str] = {}


def _key_of(run: Path) -> str | None:
    """Remembered, since a config never changes and every job looks at every run of its name."""
    if run not in _known_keys and (config := read_json(run / "config.json")):
        _known_keys[run] = _key(config)
    return _known_keys.get(run)


class Attempt:
    """Runs a job until it ends or `stop` is called, from another thread or a signal handler."""

    def __init__(self, job: Job, env: Mapping[str, str]) -> None:
        self.job, self._env = job, {**os.environ, "PYTHONUNBUFFERED": "1", **env}
        self.process: subprocess.Popen | None = None
        self._stopped = threading.Event()

    def run(self) -> int:
        """The run's exit status; zero too if there was nothing to do."""
        self.job.log.parent.mkdir(parents=True, exist_ok=True)
        with self.job.log.open("ab") as log:
            # The run inherits this lock with its output, so a second sweep waits for it even if
            # the first was killed, and then finds the work done.
            while not _lock(log.fileno()):
                if self._stopped.wait(0.5):
                    return 1
            standing = self.job.standing()
            if standing.state is State.COMPLETE or self._stopped.is_set():
                return int(standing.state is not State.COMPLETE)
            resume = [f"checkpoint_path={standing.checkpoints}"] if standing.checkpoints else []
            self.process = subprocess.Popen(
                self.job.command + resume,
                cwd=self.job.cwd,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            if self._stopped.is_set():
                self.stop()
            return self.process.wait()

    def stop(self) -> None:
        self._stopped.set()
        if self.process:
            self.process.terminate()


def _lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
