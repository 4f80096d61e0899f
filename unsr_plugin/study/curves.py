"""`curves.csv`: a row for each finished run, from which a report can be drawn again."""

from __future__ import annotations

import csv
import json
import sys
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Iterator

import numpy as np

from unsr_plugin.errors import UnsrError
from unsr_plugin.study.grouping import CODE, GAME, Collection, Run
from unsr_plugin.study.records import Record
from unsr_plugin.study.tables import Table

COLUMNS = ["config", "map", "metric", "steps", "values", "run"]


def _row(label: str, run: Run, metric: str) -> list[str]:
    about = {
        "seed": run.last.config.get("seed"),
        "id": run.last.facts.get("id"),
        "started": run.last.started.isoformat(),
        "seconds": run.seconds,
        "lost_replay": run.lost_replay,
        "settings": run.settings,
    }
    parts = [run.steps.astype(int).tolist(), run.values.tolist(), about]
    cells = [json.dumps(part, separators=(",", ":"), sort_keys=True) for part in parts]
    return [label, run.task[1], metric, *cells]


def write(path: Path, found: Collection, metric: str) -> None:
    groups = [group for groups in found.tasks.values() for group in groups.items()]
    rows = [_row(label, run, metric) for label, runs in groups for run in runs]
    Table(COLUMNS, rows).save_csv(path)


def _record(source: str, row: dict[str, str], metric: str) -> Record:
    if row["metric"] != metric:
        return Record(source, f"it holds {row['metric']}")
    about = {key: value for key, value in json.loads(row["run"]).items() if value is not None}
    config = about["settings"]
    code, facts = config.pop(CODE), {"game_build": config.pop(GAME)}
    nested = [key for key in config if key.startswith("env_args.")]
    config["env_args"] = {key.partition(".")[2]: config.pop(key) for key in nested}
    for key, place in (("seed", config), ("id", facts)):
        if key in about:
            place[key] = about[key]
    steps, values = np.array([json.loads(row["steps"]), json.loads(row["values"])], float)
    return Record(
        source,
        config=config,
        facts=facts,
        code=code,
        status="COMPLETED",
        started=datetime.fromisoformat(about["started"]),
        seconds=about["seconds"],
        steps=steps,
        values=values,
        lost_replay=about["lost_replay"],
    )


@contextmanager
def _rows(path: Path) -> Iterator[csv.DictReader[str]]:
    csv.field_size_limit(sys.maxsize)
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        try:
            yield rows
        except (AttributeError, KeyError, TypeError, ValueError, csv.Error):
            raise UnsrError(
                f"{path}, line {rows.line_num}: this is not as unsr report wrote it. Give a "
                "report's curves.csv, or a folder of runs."
            ) from None


def common_metric(paths: list[Path]) -> str | None:
    """The metric that these files hold, if there is exactly one."""
    held: set[str] = set()
    for path in paths:
        with _rows(path) as rows:
            held.update(row["metric"] for row in rows)
    return held.pop() if len(held) == 1 else None


def read(path: Path, metric: str) -> list[Record]:
    with _rows(path) as rows:
        return [_record(f"{path} line {rows.line_num}", row, metric) for row in rows]
