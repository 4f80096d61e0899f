"""Epsilon-greedy action selection."""

from __future__ import annotations

import numpy as np


def epsilon_greedy(
    q: np.ndarray, available: np.ndarray, epsilon: float, rng: np.random.Generator
) -> np.ndarray:
    """Each agent takes its best available action or, with chance `epsilon`, any available one."""
    explores = rng.random((*q.shape[:-1], 1)) < epsilon
    scores = np.where(explores, rng.random(q.shape), q)
    return np.where(available, scores, -np.inf).argmax(-1)


def annealed(start: float, finish: float, steps: int, t_env: int) -> float:
    return max(finish, start - (start - finish) * t_env / steps)
