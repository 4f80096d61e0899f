"""The numbers of a report. Intervals are 95%, and need two seeds or more."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np
from scipy import stats

from unsr_plugin.study.grouping import Run

RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


def grid(runs: Sequence[Run]) -> np.ndarray:
    """Even steps over the stretch that all the runs cover, since tests fall on uneven steps."""
    first, last = max(run.steps[0] for run in runs), min(run.steps[-1] for run in runs)
    return np.linspace(min(first, last), last, min(len(run.steps) for run in runs))


def curves(runs: Sequence[Run], steps: np.ndarray) -> np.ndarray:
    return np.array([np.interp(steps, run.steps, run.values) for run in runs])


def mean(scores: Sequence[float]) -> Estimate:
    """With Student's interval, which, unlike a bootstrap's, is honest about three seeds."""
    centre = float(np.mean(scores))
    if len(scores) < 2:
        return Estimate(centre)
    half = float(stats.t.ppf(0.975, len(scores) - 1) * np.std(scores, ddof=1) / len(scores) ** 0.5)
    return Estimate(centre, centre - half, centre + half)


def steps_to(run: Run, threshold: float) -> float:
    reached = run.steps[run.values >= threshold]
    return float(reached[0]) if len(reached) else np.inf


def interquartile_mean(by_map: Sequence[Sequence[float]]) -> Estimate:
    """Over all runs on all maps. The bootstrap redraws the seeds within each map."""

    def statistic(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    samples = [np.array(scores) for scores in by_map]
    centre = float(statistic(*samples))
    if min(map(len, samples)) < 2:
        return Estimate(centre)
    options = {"n_resamples": RESAMPLES, "method": "percentile", "random_state": 0}
    return Estimate(centre, *stats.bootstrap(samples, statistic, **options).confidence_interval)


def chance_of_beating(pairs: Sequence[tuple[Sequence[float], Sequence[float]]]) -> Estimate:
    """That a run of the first beats one of the second on a random map; a tie counts half."""
    rng, chances, redrawn = np.random.default_rng(0), [], []
    for first, second in pairs:
        wins = (np.sign(np.subtract.outer(first, second)) + 1) / 2
        # A resample is a weight for each run, so the table of wins is made only once.
        rows, columns = (rng.multinomial(n, np.ones(n) / n, RESAMPLES) / n for n in wins.shape)
        chances.append(wins.mean())
        redrawn.append((rows @ wins * columns).sum(1))
    if min(len(scores) for pair in pairs for scores in pair) < 2:
        return Estimate(float(np.mean(chances)))
    return Estimate(float(np.mean(chances)), *np.quantile(np.mean(redrawn, 0), [0.025, 0.975]))
