"""`unsr report`: curves, tables and aggregates from any number of runs."""

from __future__ import annotations

import itertools
import json
import re
from pathlib import Path
from typing import Any, Iterable

import numpy as np

from unsr_plugin.errors import UnsrError
from unsr_plugin.study import curves, figures, statistics
from unsr_plugin.study.grouping import LAST_TESTS, Collection, collect
from unsr_plugin.study.records import Record
from unsr_plugin.study.tables import Table, as_markdown


class Report:
    def __init__(self, found: Collection, metric: str, threshold: float) -> None:
        self.found, self.metric, self.threshold = found, metric, threshold
        self.labels = sorted({label for groups in found.tasks.values() for label in groups})
        several_envs = len({env for env, _ in found.tasks}) > 1
        self.titles = {task: " ".join(task[not several_envs :]) for task in found.tasks}
        self.finals = {
            label: {
                task: [run.final for run in groups[label]]
                for task, groups in found.tasks.items()
                if label in groups
            }
            for label in self.labels
        }

    def results(self) -> Table:
        rows = []
        for task, groups in self.found.tasks.items():
            for label, runs in groups.items():
                finals = self.finals[label][task]
                steps = [statistics.steps_to(run, self.threshold) for run in runs]
                typical = np.median(steps)
                rows.append(
                    [
                        self.titles[task],
                        label,
                        len(runs),
                        *statistics.mean(finals),
                        float(np.median(finals)),
                        round(typical) if np.isfinite(typical) else "not reached",
                        int(np.isfinite(steps).sum()),
                        float(np.mean([run.seconds for run in runs]) / 3600),
                        sum(run.lost_replay for run in runs),
                    ]
                )
        header = ["map", "config", "seeds", "final mean", "95% low", "95% high", "final median"]
        header += [f"steps to {self.threshold:g}", "seeds that reached it", "hours", "lost replay"]
        return Table(header, rows)

    def aggregate(self, out: Path) -> Table:
        """Only configs that have the same maps can be set side by side."""
        maps = max((list(finals) for finals in self.finals.values()), key=len)
        rows = []
        for label, finals in self.finals.items():
            if missing := [self.titles[task] for task in maps if task not in finals]:
                self.found.notes.append(
                    f"The aggregate leaves out {label}: no {', '.join(missing)}."
                )
                continue
            counts = sorted({len(finals[task]) for task in maps})
            if len(counts) > 1:
                self.found.notes.append(
                    f"In the aggregate of {label}, maps with more seeds weigh more."
                )
            seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
            rows.append(
                (label, seeds, statistics.interquartile_mean([finals[task] for task in maps]))
            )
        figures.intervals(out / "aggregate", rows, len(maps), self.labels, self.metric)
        header = ["config", "maps", "seeds on each", "interquartile mean", "95% low", "95% high"]
        return Table(
            header, [[label, len(maps), seeds, *estimate] for label, seeds, estimate in rows]
        )

    def comparisons(self) -> Table:
        rows = []
        for (first, ours), (second, theirs) in itertools.combinations(self.finals.items(), 2):
            pairs = [(ours[task], theirs[task]) for task in ours if task in theirs]
            if pairs:
                seeds = min(len(scores) for pair in pairs for scores in pair)
                rows.append(
                    [first, second, len(pairs), seeds, *statistics.chance_of_beating(pairs)]
                )
        header = ["config", "beats", "maps", "fewest seeds", "probability", "95% low", "95% high"]
        return Table(header, rows)

    def marl_eval(self) -> dict[str, Any]:
        """That library wants the same steps in every run, so the curves are interpolated."""
        name = {figures.WIN_RATE: "win_rate", "test_return_mean": "return"}.get(
            self.metric, self.metric
        )
        data: dict[str, Any] = {}
        for (env, map_name), groups in self.found.tasks.items():
            steps = statistics.grid([run for runs in groups.values() for run in runs])
            ticks = [(f"step_{number}", round(step)) for number, step in enumerate(steps, 1)]
            for label, runs in groups.items():
                seeds = data.setdefault(env, {}).setdefault(map_name, {}).setdefault(label, {})
                for number, (run, curve) in enumerate(zip(runs, statistics.curves(runs, steps))):
                    points = zip(ticks, curve.tolist())
                    seeds[f"seed_{run.last.config.get('seed', number)}"] = {
                        **{
                            key: {"step_count": step, name: (value,)}
                            for (key, step), value in points
                        },
                        "absolute_metrics": {name: [run.final]},
                    }
        return data

    def write(self, out: Path) -> None:
        (out / "curves").mkdir(parents=True, exist_ok=True)
        pictures: list[str] = []
        for task, groups in self.found.tasks.items():
            stem = re.sub(r"[^\w-]+", "_", self.titles[task])[-100:]
            while stem.lower() in map(str.lower, pictures):
                stem += "_"
            pictures.append(stem)
            figures.learning_curves(
                out / "curves" / stem, self.titles[task], groups, self.labels, self.metric
            )
        tables = {
            "results": self.results(),
            "aggregate": self.aggregate(out),
            "comparisons": self.comparisons(),
        }
        tables["left_out"] = Table(
            ["run", "reason"], [list(entry) for entry in self.found.left_out]
        )
        text = f"# {as_markdown(self.metric)}\n\n"
        text += f"A run's final score is the mean of its last {LAST_TESTS} tests.\n"
        for name, table in tables.items():
            table.save(out / name)
            if table.rows:
                text += f"\n## {name.replace('_', ' ').capitalize()}\n\n{table.markdown()}"
        if self.found.notes:
            text += "\n## Notes\n\n" + "".join(
                f"- {as_markdown(note)}\n" for note in self.found.notes
            )
        links = "".join(f"![](curves/{stem}.png)\n" for stem in pictures)
        (out / "report.md").write_text(f"{text}\n{links}![](aggregate.png)\n", encoding="utf-8")
        curves.write(out / "curves.csv", self.found, self.metric)
        (out / "marl_eval.json").write_text(json.dumps(self.marl_eval()))


def report(records: Iterable[Record], out: Path, metric: str, threshold: float) -> Report:
    found = collect(records, metric)
    if not found.tasks:
        reasons = "".join(f"\n  {source}: {reason}" for source, reason in found.left_out[:10])
        raise UnsrError(f"No finished run has {metric}; --metric chooses another.{reasons}")
    written = Report(found, metric, threshold)
    written.write(out)
    return written
