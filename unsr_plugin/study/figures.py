"""The figures of a report, as PNG and PDF."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import Any, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from unsr_plugin.study import statistics
from unsr_plugin.study.grouping import Run
from unsr_plugin.study.statistics import Estimate

STYLE: Any = {
    "text.parse_math": False,  # a $ in a name stays a $
    "text.usetex": False,
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
WIN_RATE = "test_battle_won_mean"


def _axis_name(metric: str) -> str:
    return {WIN_RATE: "Test win rate", "test_return_mean": "Test return"}.get(metric, metric)


def _look(label: str, labels: Sequence[str]) -> dict[str, Any]:
    """A config looks the same in every figure."""
    rank = labels.index(label)
    return {"color": f"C{rank % 10}", "linestyle": ["-", "--", ":", "-."][rank // 10 % 4]}


def _save(figure: Figure, stem: Path) -> None:
    for suffix in ("png", "pdf"):
        figure.savefig(f"{stem}.{suffix}", dpi=130, bbox_inches="tight")


def plural(count: int | str, noun: str) -> str:
    return f"{count} {noun}{'s' * (str(count) != '1')}"


@matplotlib.rc_context(STYLE)
def learning_curves(
    stem: Path, title: str, groups: Mapping[str, list[Run]], labels: Sequence[str], metric: str
) -> None:
    figure = Figure(figsize=(5.5, 3.6))
    axes, lines, captions = figure.subplots(), [], []
    for label, runs in groups.items():
        steps, look = statistics.grid(runs), _look(label, labels)
        low, median, high = np.quantile(statistics.curves(runs, steps), [0.25, 0.5, 0.75], axis=0)
        lines += axes.plot(steps, median, marker="o" if len(steps) == 1 else None, **look)
        if len(runs) > 1:
            axes.fill_between(steps, low, high, color=look["color"], alpha=0.18, linewidth=0)
        lost = sum(run.lost_replay for run in runs)
        note = f", {lost} resumed without replay" if lost else ""
        # The space keeps matplotlib from hiding a name that starts with an underscore.
        captions.append(" " + textwrap.fill(f"{label}: {plural(len(runs), 'seed')}{note}", 48))
    axes.set(title=f"{title}: median and quartiles", xlabel="Env steps", ylabel=_axis_name(metric))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if metric == WIN_RATE:
        axes.set_ylim(-0.02, 1.02)
    axes.legend(lines, captions, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(figure, stem)


@matplotlib.rc_context(STYLE)
def intervals(
    stem: Path,
    rows: Sequence[tuple[str, str, Estimate]],
    maps: int,
    labels: Sequence[str],
    metric: str,
) -> None:
    """`rows` are each a label, its number of seeds on a map, and its estimate."""
    figure = Figure(figsize=(5.5, 0.8 + 0.4 * len(rows)))
    axes = figure.subplots()
    for height, (label, _, estimate) in enumerate(rows):
        colour = _look(label, labels)["color"]
        if estimate.low is not None and estimate.high is not None:
            axes.plot(
                [estimate.low, estimate.high], [height] * 2, color=colour, linewidth=6, alpha=0.4
            )
        axes.plot(estimate.value, height, "o", color=colour)
    names = [textwrap.fill(f"{label}: {plural(seeds, 'seed')}", 48) for label, seeds, _ in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_title(f"Interquartile mean over {plural(maps, 'map')}, with 95% intervals")
    axes.set_xlabel(f"Final {_axis_name(metric).lower()}")
    _save(figure, stem)
