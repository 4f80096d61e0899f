"""Sees that however a run ends, its record and checkpoint are whole and no process is left."""

from __future__ import annotations

import logging
import signal
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Iterator

from unsr_plugin.running.keeper import Keeper
from unsr_plugin.running.signals import STOP_SIGNALS, Brake, Interrupted, handling
from unsr_plugin.running.workers import Workers

SIGNAL_GRACE_SECONDS = 1.0
CLOSING_SECONDS = 10.0

log = logging.getLogger("unsr")


def unique_token(name: str) -> str:
    return f"{name}__{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:6]}"


class Supervisor:
    """A loop holds `brake` while it changes its state, and sets `keeper` once it has one."""

    def __init__(self, workers: Workers) -> None:
        self.workers, self.brake = workers, Brake()
        self.keeper: Keeper | None = None

    def _on_child(self, _number: int, _frame: Any) -> None:
        failure = None if self.brake.reason else self.workers.failure()
        if failure:
            time.sleep(SIGNAL_GRACE_SECONDS)  # a scheduler's signal may reach a worker first
            self.brake.stop(failure)

    def _save(self) -> None:
        if self.keeper:
            self.keeper.save()
            if self.keeper.folder.exists():
                log.info("Checkpoints: %s", self.keeper.folder)


@contextmanager
def supervised() -> Iterator[Supervisor]:
    with ExitStack() as stack:
        workers = Workers(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="unsr-"))))
        supervisor = Supervisor(workers)
        brake = supervisor.brake
        for number in STOP_SIGNALS:
            stack.enter_context(handling(number, brake.on_signal))
        stack.enter_context(handling(signal.SIGCHLD, supervisor._on_child))
        stack.callback(workers.stop)
        try:
            try:
                yield supervisor
            except (EOFError, ConnectionError):  # a dead worker's pipe: find the cause behind it
                time.sleep(SIGNAL_GRACE_SECONDS)
                if cause := brake.reason or workers.failure():
                    raise cause from None
                raise
            finally:
                brake.hold()
        except Interrupted as interruption:
            brake.hold()  # a second signal may have struck just before the first hold
            log.warning("Stopping on %s.", interruption)
            supervisor._save()
            raise
        supervisor._save()
        workers.wait_for_closing(CLOSING_SECONDS)
