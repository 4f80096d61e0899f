"""Stops a run only where its state is whole."""

from __future__ import annotations

import signal
import threading
from contextlib import contextmanager
from typing import Any, Callable, Iterator

# Batch schedulers warn of pre-emption with SIGUSR1 or SIGUSR2.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Interrupted(KeyboardInterrupt):
    """Sacred records it as INTERRUPTED, and no `except Exception` in an env can swallow it."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_status = 128 + number


@contextmanager
def handling(number: int, handler: Callable[[int, Any], None]) -> Iterator[None]:
    previous = signal.getsignal(number)
    # nohup ignores SIGHUP, and only the main thread can have handlers.
    wanted = number != signal.SIGHUP or previous != signal.SIG_IGN
    if wanted and threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)
    try:
        yield
    finally:
        if signal.getsignal(number) == handler:
            signal.signal(number, previous)


class Brake:
    """Raises the first reason to stop at once or, while it is held, on release."""

    def __init__(self) -> None:
        self.reason: BaseException | None = None
        self._held = False

    def on_signal(self, number: int, _frame: Any) -> None:
        self.stop(Interrupted(number))

    def stop(self, reason: BaseException) -> None:
        self.reason = self.reason or reason
        if not self._held:
            raise self.reason

    def hold(self) -> None:
        self._held = True

    def release(self) -> None:
        self._held = False
        if self.reason:
            self.stop(self.reason)
