"""Copies run folders to MongoDB, in sacred's schema. A copy can be repeated at any time."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shlex
import threading
import time
import warnings
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Iterable, Iterator
from urllib.parse import urlsplit

import bson
import gridfs
import pymongo
from pymongo import errors

from unsr_plugin.errors import UnsrError

URL_VARIABLE = "UNSR_MONGO_URL"

# A document holds 16 MB at most.
POINTS_PER_DOCUMENT = 300_000
INFO_BYTES = 8_000_000
OUTPUT_BYTES = 4_000_000

LAST_TRIES_SECONDS, LAST_WAIT_SECONDS = 8, 25

log = logging.getLogger("unsr")


class Database:
    """Of the URL, only `where` (hosts, ports and database) is ever shown."""

    def __init__(self, url: str) -> None:
        logging.getLogger("pymongo").setLevel(logging.WARNING)
        try:
            parts = urlsplit(url.strip())
            # A later @ means a password with / ? or # in it, which would be taken for a host.
            if not parts.scheme.startswith("mongodb") or "@" in "".join(parts[2:]):
                raise ValueError
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they quote the URL's options
                self._client: Any = pymongo.MongoClient(
                    url.strip(),
                    connect=False,
                    serverSelectionTimeoutMS=3000,
                    socketTimeoutMS=60_000,
                )
            self._db = self._client.get_default_database("sacred")
        except (ValueError, OSError, errors.PyMongoError):  # their messages may quote the URL
            raise UnsrError(
                f"{URL_VARIABLE} is not a usable URL. Write mongodb://USER:PASSWORD@HOST:PORT/DB, "
                "with any of : / ? # @ % in the user or password percent-encoded."
            ) from None
        self.where = f"{parts.netloc.rpartition('@')[2]}/{self._db.name}"

    def explain(self, error: Exception) -> UnsrError:
        if isinstance(error, errors.OperationFailure) and error.code in (13, 18, 8000):
            fault = f"refused the user name or password: correct them in {URL_VARIABLE}"
        elif isinstance(error, errors.ConfigurationError) and "wire version" in str(error):
            fault = f"is too old for pymongo {pymongo.version}: upgrade it, or use an older pymongo"
        elif isinstance(error, errors.ConnectionFailure):
            fault = f"cannot be reached: start it, or correct {URL_VARIABLE}"
        else:
            code = getattr(error, "code", None)
            fault = f"gave {type(error).__name__}{f' {code}' if code else ''}: see the server's log"
        return UnsrError(f"MongoDB at {self.where} {fault}.")

    def check(self) -> None:
        try:
            self._db.runs.find_one({}, {"_id": 1})
        except errors.PyMongoError as error:
            raise self.explain(error) from None

    def runs_with(self, metric: str) -> Iterator[tuple[dict[str, Any], list, list]]:
        """Every run's document, with the steps and values of one metric."""
        fields = ["config", "meta", "experiment", "status", "start_time", "stop_time", "heartbeat"]
        try:
            parts = defaultdict(list)
            for part in self._db.metrics.find({"name": metric}, {"timestamps": 0}):
                parts[part["run_id"]].append(part)
            for run in self._db.runs.find({}, [*fields, f"info.{metric}", f"info.{metric}_T"]):
                info = run.get("info", {})  # stock PyMARL2 writes there only
                in_info = {"steps": info.get(f"{metric}_T", []), "values": info.get(metric, [])}
                series = sorted(parts[run["_id"]], key=lambda part: part.get("start", 0)) or [
                    in_info
                ]
                steps, values = (
                    [x for part in series for x in part[key]] for key in ("steps", "values")
                )
                yield run, steps, values
        except errors.PyMongoError as error:
            raise self.explain(error) from None

    def close(self) -> None:
        self._client.close()

    def upload(self, folder: Path) -> int:
        """Bring the database's copy of a run up to date, and return its id there."""
        try:
            return self._upload(folder)
        except (errors.PyMongoError, bson.errors.BSONError) as error:
            raise self.explain(error) from None

    def _upload(self, folder: Path) -> int:
        run = _read(folder / "run.json")  # first: a final status means the rest is final too
        if not {"host", "meta", "experiment"} <= run.keys():
            raise UnsrError("Its run.json is missing, or is not sacred's.")
        config, info, metrics = (_read(folder / f"{n}.json") for n in ("config", "info", "metrics"))
        origin = [run.get("start_time"), run["host"], run["meta"].get("unsr", {}).get("id")]
        key = _digest(json.dumps(origin, sort_keys=True)).hex()
        for name in ("start_time", "stop_time", "heartbeat"):
            if run.get(name):
                run[name] = datetime.fromisoformat(run[name])
        run["experiment"]["sources"] = [
            [name, self._store_source(name, folder.parent / stored)]
            for name, stored in run["experiment"]["sources"]
            if (folder.parent / stored).is_file()
        ]
        run.update(config=config, format="MongoObserver-0.7.0", artifacts=[], resources=[])
        # Until the points are in, the copy must not say COMPLETED.
        run_id = self._claim(key, {**run, "status": "RUNNING", "info": {}, "captured_out": ""})
        links = [
            self._store_points(key, run_id, name, series, start)
            for name, series in metrics.items()
            for start in range(0, len(series["steps"]), POINTS_PER_DOCUMENT)
        ]
        if len(bson.encode(info)) > INFO_BYTES:
            info = {k: v for k, v in info.items() if not isinstance(v, list)}  # `metrics` has them
        run.update(info={**info, "metrics": links}, captured_out=_tail(folder / "cout.txt"))
        not_ahead = [{"heartbeat": None}, {"heartbeat": {"$lte": run.get("heartbeat")}}]
        self._db.runs.update_one({"_id": run_id, "$or": not_ahead}, {"$set": run})
        return run_id

    def _claim(self, key: str, document: dict[str, Any]) -> int:
        """The run's integer id: the one it has, or the next free one, as sacred would take."""
        runs = self._db.runs
        while not (known := runs.find_one({"unsr_key": key}, {"_id": 1})):
            runs.create_index("unsr_key", unique=True, sparse=True)
            last = runs.find_one({"_id": {"$type": "number"}}, {"_id": 1}, sort=[("_id", -1)])
            with suppress(errors.DuplicateKeyError):
                runs.insert_one(
                    {**document, "_id": last["_id"] + 1 if last else 1, "unsr_key": key}
                )
        return known["_id"]

    def _store_points(
        self, key: str, run_id: int, name: str, series: dict[str, list], start: int
    ) -> dict[str, str]:
        part = {
            field: values[start : start + POINTS_PER_DOCUMENT] for field, values in series.items()
        }
        _id, count = bson.ObjectId(_digest(f"{key} {name} {start}")), len(part["steps"])
        stored = self._db.metrics.find_one({"_id": _id}, {"count": 1, "run_id": 1})
        if not stored or stored["count"] < count or stored["run_id"] != run_id:
            part["timestamps"] = [datetime.fromisoformat(text) for text in part["timestamps"]]
            document = {**part, "run_id": run_id, "name": name, "start": start, "count": count}
            self._db.metrics.replace_one({"_id": _id}, document, upsert=True)
        return {"name": name, "id": str(_id)}

    def _store_source(self, name: str, path: Path) -> bson.ObjectId:
        store, content = gridfs.GridFS(self._db), path.read_bytes()
        md5 = hashlib.md5(content).hexdigest()  # how sacred recognises a source that it has
        known = store.find_one({"filename": name, "md5": md5})
        return known._id if known else store.put(content, filename=name, md5=md5)


def run_folders(results: Iterable[Path]) -> list[Path]:
    """Every sacred run in or below these folders."""
    folders: list[Path] = []
    for root in results:
        marks = (path for path in root.rglob("*.json") if path.name in ("run.json", "config.json"))
        found = {
            path.parent for path in marks if path.parent.name.isdecimal() or path.name == "run.json"
        }
        if not found:
            raise UnsrError(f"{root} holds no sacred run: give a folder such as results.")
        folders += sorted(found, key=lambda path: (path.parent, len(path.name), path.name))
    return list({folder.resolve(): folder for folder in folders}.values())


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:12]


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise UnsrError(f"{path} is damaged: it is not JSON.") from None


def _tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - OUTPUT_BYTES))
        return file.read().decode(errors="ignore")


class Mirror:
    """Uploads a live run from a thread of its own, so that training never waits."""

    def __init__(self, url: str, folder: Path) -> None:
        self._url, self._folder = url, folder
        self._wake, self._complete = threading.Event(), False
        self._deadline: float | None = None
        self._thread = threading.Thread(target=self._work, name="unsr-mongo", daemon=True)
        self._thread.start()

    def nudge(self) -> None:
        self._wake.set()

    def finish(self) -> None:
        self._deadline = time.monotonic() + LAST_TRIES_SECONDS
        self.nudge()
        self._thread.join(LAST_WAIT_SECONDS)
        if not self._complete:
            command = f"unsr upload {shlex.quote(str(self._folder.resolve()))}"
            log.warning(
                "MongoDB lacks part of this run; the files are whole. Later, run: %s", command
            )

    def _work(self) -> None:
        database, said = None, ""
        while True:
            deadline = self._deadline  # read first: only an upload begun after the end is whole
            try:
                database = database or Database(self._url)
                news = f"The run is copied to MongoDB at {database.where}, with id "
                news, failed = news + f"{database.upload(self._folder)}.", False
            except (UnsrError, OSError) as error:
                news, failed = f"{error} The run goes on, with its record in files.", True
            if news != said:
                log.log(logging.WARNING if failed else logging.INFO, said := news)
            if deadline and (not failed or not database or time.monotonic() > deadline):
                self._complete = not failed
                break
            self._wake.wait(1 if self._deadline else None)
            self._wake.clear()
        if database:
            database.close()


def mirror_from_environment(folder: Path) -> Mirror | None:
    url = os.environ.get(URL_VARIABLE)
    return Mirror(url, folder) if url else None


def database_from_environment() -> Database:
    url = os.environ.get(URL_VARIABLE)
    if not url:
        raise UnsrError(f"No database is named: set {URL_VARIABLE}=mongodb://HOST:PORT/DB.")
    return Database(url)
