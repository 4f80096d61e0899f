"""Connects a sacred experiment to our record."""

from __future__ import annotations

import logging
import sys
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Iterator

from sacred import SETTINGS
from sacred.observers import FileStorageObserver

from unsr_plugin.errors import UnsrError
from unsr_plugin.tracking.observer import Record, Stamp


def observe(experiment: Any, folder: Path | None = None) -> None:
    """Record the experiment's runs in `folder`, or wherever its own file observer would."""
    stock = [o for o in experiment.observers if isinstance(o, FileStorageObserver)]
    others = [o for o in experiment.observers if not isinstance(o, FileStorageObserver)]
    experiment.observers[:] = [Stamp(), Record(folder or stock[0].basedir), *others]
    # The "fd" mode pipes output through `tee` processes. A scheduler's signal kills those too,
    # and the next print would then fail while the checkpoint is being saved.
    SETTINGS["CAPTURE_MODE"] = "sys"


def tensorboard_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise UnsrError(
            "use_tensorboard needs the extra tensorboard: install it, or set use_tensorboard=False."
        ) from None
    return SummaryWriter


class Recorder:
    """Logs plain floats to sacred's `metrics`, and to `info`, where PyMARL's scripts look."""

    def __init__(self, run: Any) -> None:
        self._run = run
        records = [observer for observer in run.observers if isinstance(observer, Record)]
        self._record = records[0] if records else Record(".")  # sacred's -u leaves none
        self.folder = Path(records[0].dir) if records else None
        self.facts: dict[str, Any] = run.meta_info.setdefault("unsr", {})  # saved in run.json
        self.latest: dict[str, float] = {}
        self._board: Any = None

    def use_tensorboard(self, folder: Path) -> None:
        self._board = tensorboard_writer()(str(folder))

    def describe(
        self, game_build: str | None, code_digest: str, checkpoints: Path, device: str
    ) -> None:
        self.facts.update(
            game_build=game_build,
            code_digest=code_digest,
            device=device,
            record=str(self.folder.resolve()) if self.folder else None,
            checkpoints=str(checkpoints.resolve()),
        )
        self.flush()

    def flush(self) -> None:
        """Write the record now: a kill may come before sacred's next heartbeat."""
        if self.folder:
            self._record.info = self._run.info
            self._record.flush()

    def log_stat(self, key: str, value: float, t: int) -> None:
        self.latest[key] = value = float(value)
        with self._record.lock:
            self._record.own_metrics.add(key)
            self._record.add_point(
                key, int(t), value, datetime.now(timezone.utc).replace(tzinfo=None)
            )
            self._run.info.setdefault(key, []).append(value)
            self._run.info.setdefault(f"{key}_T", []).append(int(t))
        self._run.log_scalar(key, value, int(t))
        if self._board:
            self._board.add_scalar(key, value, int(t))

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Get the log's lines into cout.txt, down to the last before a failure."""
        handlers = [h for h in logging.getLogger().handlers if type(h) is logging.StreamHandler]
        streams = [handler.setStream(sys.stderr) for handler in handlers]
        try:
            yield
        finally:
            if self._board:
                self._board.close()
            self._run._get_captured_output()  # sacred collects it only after a success
            for handler, stream in zip(handlers, streams):
                if stream:
                    handler.setStream(stream)
