"""A progress bar on a terminal, and plain lines everywhere."""

from __future__ import annotations

import logging
import time
from datetime import timedelta
from typing import Mapping

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

log = logging.getLogger("unsr")


class Display:
    """Enter it outside sacred's capture of the output, so that the bar stays out of the record."""

    def __init__(self, t_max: int) -> None:
        console = Console(stderr=True, soft_wrap=True)
        columns = (BarColumn(20), TextColumn("{task.description}", markup=False))
        self._bar = Progress(*columns, console=console, transient=True, refresh_per_second=2)
        self._task = self._bar.add_task("starting", total=t_max)
        self._t_max, self._shown = t_max, console.is_terminal
        self._start: tuple[float, int] | None = None
        self._text = ""

    def __enter__(self) -> Display:
        if self._shown:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._bar.stop()

    def update(self, t_env: int, metrics: Mapping[str, float]) -> None:
        self._start = self._start or (time.monotonic(), t_env)
        parts = [f"{t_env:,} / {self._t_max:,} steps"]
        if "test_battle_won_mean" in metrics:
            parts.append(f"win rate {metrics['test_battle_won_mean']:.2f}")
        if "test_return_mean" in metrics:
            parts.append(f"return {metrics['test_return_mean']:.2f}")
        if t_env > self._start[1]:
            rate = (t_env - self._start[1]) / (time.monotonic() - self._start[0])
            left = timedelta(seconds=round(max(0, self._t_max - t_env) / rate))
            parts += [f"{rate:,.0f} steps/s", f"{left} left"]
        self._text = " | ".join(parts)
        self._bar.update(self._task, completed=t_env, description=self._text)

    def print_line(self) -> None:
        log.info(self._text)
