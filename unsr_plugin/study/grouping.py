"""From records to comparable groups of finished runs, with an account of all that was left out."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Iterable

import numpy as np

from unsr_plugin.config import map_of
from unsr_plugin.study.records import Record, identity

LAST_TESTS = 3
CODE, GAME = "code", "env version"


@dataclass
class Run:
    """One finished curve, joined from the records of all its resumptions."""

    last: Record
    settings: dict[str, Any]
    steps: np.ndarray
    values: np.ndarray
    seconds: float
    lost_replay: bool

    @property
    def task(self) -> tuple[str, str]:
        return str(self.last.config["env"]), map_of(self.last.config)

    @property
    def final(self) -> float:
        return float(self.values[-LAST_TESTS:].mean())


@dataclass
class Collection:
    # {(env, map): {label: one run for each seed}}
    tasks: dict[tuple[str, str], dict[str, list[Run]]] = field(default_factory=dict)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # the source and the reason
    notes: list[str] = field(default_factory=list)


def _is_finished(record: Record) -> bool:
    if record.status != "RUNNING" or record.facts or not len(record.steps):
        return record.status == "COMPLETED"
    # Stock PyMARL leaves every run RUNNING. One that was tested near its t_max has finished.
    slack = 2 * float(record.config.get("test_interval", 0))
    return record.steps[-1] >= float(record.config.get("t_max", np.inf)) - slack


def _chain(record: Record, by_id: dict[str, Record]) -> list[Record] | None:
    """The records of a run, oldest first; None if the start is not among them."""
    chain = [record]
    while chain[0].config.get("checkpoint_path"):
        parent = by_id.get(chain[0].facts.get("continues", {}).get("id"))
        if parent is None or any(parent is known for known in chain):
            return None
        chain.insert(0, parent)
    return chain


def _join(chain: list[Record]) -> Run:
    cuts = [part.facts["continues"]["t_env"] for part in chain[1:]] + [np.inf]
    kept = [part.steps <= cut for part, cut in zip(chain, cuts)]
    steps = np.concatenate([part.steps[keep] for part, keep in zip(chain, kept)])
    values = np.concatenate([part.values[keep] for part, keep in zip(chain, kept)])
    stages = [{**identity(p.config), CODE: p.code, GAME: p.facts.get("game_build")} for p in chain]
    settings = dict(stages[-1])
    for key in settings.keys() - {"t_max"}:  # a run may be extended, but any other change shows
        history = list(dict.fromkeys(str(stage.get(key)) for stage in stages))
        if len(history) > 1:
            settings[key] = " then ".join(history)
    lost = any(not part.facts["continues"]["replay_restored"] for part in chain[1:])
    lost |= chain[0].lost_replay
    return Run(chain[-1], settings, steps, values, sum(part.seconds for part in chain), lost)


def _finished_runs(records: Iterable[Record], metric: str, left_out: list) -> list[Run]:
    unique: dict[str, Record] = {}
    for record in sorted(records, key=lambda r: (r.status == "RUNNING", -len(r.steps))):
        unique.setdefault(record.facts.get("id", record.source), record)  # files and their copy
    runs, rejected = [], []
    continued: set[str] = set()
    for record in unique.values():
        chain = None if record.fault else _chain(record, unique)
        run = _join(chain) if chain else None
        if record.fault:
            reason = f"unreadable: {record.fault}"
        elif record.config.get("evaluate") or record.config.get("save_replay"):
            reason = "an evaluation, and no training run"
        elif not _is_finished(record):
            reason = "failed" if record.status == "FAILED" else f"unfinished ({record.status})"
        elif not (chain and run):
            reason = "it continues a run whose record is not here"
        elif not len(run.values) or not np.isfinite(run.values).all():
            reason = f"it has no {metric}, or one that is not finite"
        else:
            runs.append(run)
            continued.update(part.source for part in chain[:-1])
            continue
        rejected.append((record.source, reason))
    left_out += [entry for entry in rejected if entry[0] not in continued]
    return [run for run in runs if run.last.source not in continued]


def _differing(runs: list[Run], keys: Iterable[str] | None = None) -> set[str]:
    distinct = list({json.dumps(r.settings, sort_keys=True): r.settings for r in runs}.values())
    keys = {key for settings in distinct for key in settings} if keys is None else keys
    return {key for key in keys if len({repr(s.get(key)) for s in distinct}) > 1}


def _labels(namesakes: list[Run], notes: list[str]) -> list[str]:
    """The name, with whatever tells its runs apart on any one map."""
    by_task = defaultdict(list)
    for run in namesakes:
        by_task[run.task].append(run)
    keys = set().union(*map(_differing, by_task.values()), _differing(namesakes, [CODE]))
    name = str(namesakes[0].last.config["name"])
    by_map = _differing(namesakes) - keys - {"env_args.map_name", "env_args.key"}
    if by_map:
        notes.append(f"{name} differs from map to map in: {', '.join(sorted(by_map))}.")
    marks = [
        ", ".join(f"{key}=" + (str(run.settings.get(key)) or '""') for key in sorted(keys))
        for run in namesakes
    ]
    return [f"{name} ({mark})" if mark else name for mark in marks]


def collect(records: Iterable[Record], metric: str) -> Collection:
    found = Collection()
    by_name = defaultdict(list)
    for run in _finished_runs(records, metric, found.left_out):
        by_name[str(run.last.config["name"])].append(run)
    seeds: dict[tuple, Run] = {}
    for namesakes in by_name.values():
        labelled = zip(_labels(namesakes, found.notes), namesakes)
        for label, run in sorted(labelled, key=lambda pair: pair[1].last.started):
            seed = run.last.config.get("seed", run.last.source)
            first = seeds.setdefault((run.task, label, str(seed)), run)
            if first is not run:  # the first counts, so that nobody can rerun a seed for luck
                found.left_out.append(
                    (run.last.source, f"it repeats the seed of {first.last.source}")
                )
    for (task, label, _), run in sorted(seeds.items()):
        found.tasks.setdefault(task, {}).setdefault(label, []).append(run)
    for (_, map_name), groups in found.tasks.items():
        runs = [group[0] for group in groups.values()]
        known = [
            key for key in runs[0].settings if all(r.settings.get(key) is not None for r in runs)
        ]
        unequal = _differing(
            runs, [k for k in known if k.startswith("env_args.") or k in (GAME, "t_max")]
        )
        if unequal:
            found.notes.append(f"On {map_name}, the rows differ in: {', '.join(sorted(unequal))}.")
    stock = sum(run.last.status == "RUNNING" for run in seeds.values())
    if stock:
        found.notes.append(
            f"{stock} runs say RUNNING, as stock PyMARL's all do, but reached t_max."
        )
    return found
