"""Sacred's file observer, with writes that are atomic, complete and never given up on."""

from __future__ import annotations

import json
import logging
import re
import threading
import uuid
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Iterator

from sacred.observers import FileStorageObserver, RunObserver
from sacred.serializer import flatten
from sacred.utils import IntervalTimer

from unsr_plugin import __version__, files
from unsr_plugin.tracking import mongo

FORMAT = 1

log = logging.getLogger("unsr")


class Stamp(RunObserver):
    """Goes before every other observer, to take credentials out of what they will store."""

    priority = 1000

    def started_event(self, ex_info: dict, meta_info: dict, **_: Any) -> None:
        for repository in ex_info["repositories"]:
            repository["url"] = re.sub(r"(?<=://).*@|[?#].*", "", repository["url"])
        # The id tells apart runs that agree in all else.
        meta_info["unsr"] = {"format": FORMAT, "version": __version__, "id": uuid.uuid4().hex}

    queued_event = started_event


class Record(FileStorageObserver):
    def __init__(self, basedir: Path | str) -> None:
        super().__init__(basedir)
        self.lock = threading.RLock()  # held while points are added, and while they are written
        self.own_metrics: set[str] = set()
        self._metrics: dict[str, dict[str, list]] = {}
        self._unsaved = False
        self._mirror: mongo.Mirror | None = None

    def _make_run_dir(self, _id: Any) -> None:
        """Sacred's -m numbers runs by its database, which knows nothing of this folder."""
        try:
            super()._make_run_dir(_id)
        except FileExistsError:
            super()._make_run_dir(None)

    def started_event(self, **event: Any) -> Any:
        run_id = super().started_event(**event)
        self._mirror = mongo.mirror_from_environment(Path(self.dir))
        return run_id

    def save_json(self, content: Any, filename: str) -> None:
        files.write_text(Path(self.dir, filename), json.dumps(content, default=flatten))

    def add_point(self, name: str, step: int, value: float, moment: datetime) -> None:
        series = self._metrics.setdefault(name, {"steps": [], "values": [], "timestamps": []})
        series["steps"].append(step)
        series["values"].append(value)
        series["timestamps"].append(moment.isoformat())
        self._unsaved = True

    def log_metrics(self, metrics_by_name: dict[str, Any], info: dict) -> None:
        """Sacred's queue repeats our own points, and brings those that other code logged to it."""
        with self.lock:
            for name in metrics_by_name.keys() - self.own_metrics:
                new = metrics_by_name[name]
                for point in zip(new["steps"], new["values"], new["timestamps"]):
                    self.add_point(name, *point)

    def heartbeat_event(self, info: dict, captured_out: str, beat_time: Any, result: Any) -> None:
        self.info, self.cout = info, captured_out
        self.run_entry.update(heartbeat=beat_time.isoformat(), result=result)
        self.flush()
        if self._mirror:
            self._mirror.nudge()

    def flush(self) -> None:
        try:
            self._save_all()
        except OSError as error:  # sacred would drop an observer that raises, for good
            log.warning(
                "Cannot write the record (%s). Its points are kept for the next try.", error
            )

    def _save_all(self) -> None:
        with self.lock:
            if self._unsaved:
                self.save_json(self._metrics, "metrics.json")
                self._unsaved = False
            self.save_json(dict(self.info), "info.json")
            self.save_cout()
            self.save_json(self.run_entry, "run.json")

    @contextmanager
    def _ending(self) -> Iterator[None]:
        """The status changes last, once all the points are on disk."""
        for thread in threading.enumerate():
            if isinstance(thread, IntervalTimer) and thread.stopped.is_set():
                thread.join()  # sacred waits just two seconds for the last heartbeat
        self._save_all()
        yield
        if self._mirror:
            self._mirror.finish()

    def completed_event(self, **event: Any) -> None:
        with self._ending():
            super().completed_event(**event)

    def interrupted_event(self, **event: Any) -> None:
        with self._ending():
            super().interrupted_event(**event)

    def failed_event(self, **event: Any) -> None:
        with self._ending():
            super().failed_event(**event)
