"""Reads the runs of any PyMARL-family code, from sacred's folders or from MongoDB."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np
from pydantic_core import from_json

from unsr_plugin.config import migrated
from unsr_plugin.study.spec import flatten
from unsr_plugin.tracking import mongo

# Settings that say where a run's output goes, or which repeat it is, and not what it learns.
INCIDENTAL = frozenset(
    [
        "seed",
        "env_args.seed",
        "checkpoint_path",
        "load_step",
        "local_results_path",
        "save_model",
        "save_model_interval",
        "use_tensorboard",
        "use_wandb",
        "wandb_team",
        "wandb_project",
        "wandb_mode",
        "use_cuda",
        "buffer_cpu_only",
        "log_interval",
        "runner_log_interval",
        "learner_log_interval",
        "repeat_id",
        "thread_num",
        "__doc__",
    ]
)


def identity(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = flatten(migrated(config))
    return {key: value for key, value in settings.items() if key not in INCIDENTAL}


def read_json(path: Path) -> dict[str, Any]:
    """Nothing, if the file is missing or damaged."""
    try:
        return dict(from_json(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


@dataclass
class Record:
    """One process's record. A run that was resumed has several."""

    source: str
    fault: str | None = None  # why it cannot be read
    config: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # ours only
    code: str | None = None
    status: str = ""
    started: datetime = datetime.min
    seconds: float = 0.0
    steps: np.ndarray = field(default_factory=lambda: np.empty(0))
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    lost_replay: bool = False  # in a curve that was joined already


def _numbers(values: list[Any]) -> np.ndarray:
    """Sacred wraps a numpy scalar in a dict. Nothing is ever unpickled here."""
    return np.array([v["value"] if isinstance(v, dict) else v for v in values], float)


def _record(source: str, run: dict, config: dict, steps: list[Any], values: list[Any]) -> Record:
    try:
        moments = [
            run["start_time"],
            run.get("stop_time") or run.get("heartbeat") or run["start_time"],
        ]
        start, stop = (datetime.fromisoformat(m) if isinstance(m, str) else m for m in moments)
        facts = run.get("meta", {}).get("unsr", {})
        commits = {
            r["commit"][:8] for r in run["experiment"].get("repositories", []) if r["commit"]
        }
        code = facts.get("code_digest") or "+".join(sorted(commits)) or None
        count = min(len(steps), len(values))  # a heartbeat may have fallen between the two appends
        points = _numbers(steps[:count]), _numbers(values[:count])
        config["name"], config["env"], config["env_args"].items()
        seconds = (stop - start).total_seconds()
        return Record(source, None, config, facts, code, run["status"], start, seconds, *points)
    except (AttributeError, KeyError, TypeError, ValueError):
        return Record(source, "it is damaged, or not the record of a PyMARL-style run")


def from_folder(folder: Path, metric: str) -> Record:
    series = read_json(folder / "metrics.json").get(metric)
    if not series:
        info = read_json(folder / "info.json")
        if (
            not info
            and (folder / "info.json").exists()
            and (folder / "info.json").stat().st_size > 2
        ):
            return Record(str(folder), "its info.json is damaged")
        series = {"steps": info.get(f"{metric}_T", []), "values": info.get(metric, [])}
    run, config = read_json(folder / "run.json"), read_json(folder / "config.json")
    return _record(str(folder), run, config, series.get("steps", []), series.get("values", []))


def from_database(database: mongo.Database, metric: str) -> Iterator[Record]:
    for run, steps, values in database.runs_with(metric):
        yield _record(
            f"{database.where} run {run['_id']}", run, run.get("config", {}), steps, values
        )
