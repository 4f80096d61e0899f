"""What the controller and the learner need of a host, or of the built-in loop."""

from __future__ import annotations

from typing import Dict, Protocol

from torch import Tensor


class Batch(Protocol):
    """PyMARL's EpisodeBatch. An episode of L steps fills L + 1 slots."""

    def __getitem__(self, key: str) -> Tensor:
        """obs, state, avail_actions, actions, reward, terminated or filled: [batch, time, ...]."""


class Selector(Protocol):
    epsilon: float

    def select_action(
        self, q: Tensor, available: Tensor, t_env: int, test_mode: bool = False
    ) -> Tensor: ...


class Logger(Protocol):
    def log_stat(self, key: str, value: float, t: int) -> None: ...


class Metrics(Dict[str, float]):
    """A logger that keeps each metric's latest value."""

    def log_stat(self, key: str, value: float, t: int) -> None:
        self[key] = value
