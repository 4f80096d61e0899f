"""A replay buffer that stores only the steps that were played."""

from __future__ import annotations

from collections import deque
from typing import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from unsr_plugin.running.keeper import EPISODE_KEYS, Episode


def as_batch(episodes: Sequence[Episode], device: torch.device) -> dict[str, Tensor]:
    """Padded with zeros, like PyMARL's EpisodeBatch."""
    batch = {
        key: pad_sequence([episode[key] for episode in episodes], batch_first=True).to(device)
        for key in EPISODE_KEYS
    }
    slots = torch.tensor([len(episode["obs"]) for episode in episodes])
    batch["filled"] = (torch.arange(int(slots.max())) < slots[:, None])[..., None].to(device)
    return batch


class Replay:
    def __init__(self, capacity: int) -> None:
        self._episodes: deque[Episode] = deque(maxlen=capacity)

    def __len__(self) -> int:
        return len(self._episodes)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self._episodes)

    def extend(self, episodes: Iterable[Episode]) -> None:
        self._episodes.extend(episodes)

    def sample(self, size: int, rng: np.random.Generator) -> list[Episode]:
        return [self._episodes[index] for index in rng.choice(len(self), size, replace=False)]
