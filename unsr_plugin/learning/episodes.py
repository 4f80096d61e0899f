"""A sampled batch, as the learner reads it."""

from __future__ import annotations

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from unsr_plugin.learning.contract import Batch
from unsr_plugin.models.agent import NO_ACTION


@dataclass
class Episodes:
    """Slot t holds what was seen at step t, and the action, reward and ending that followed."""

    obs: Tensor  # [time, batch, agents, obs_size]
    state: Tensor  # [time, batch, state_size]
    available: Tensor  # [time, batch, agents, actions]
    actions: Tensor  # [time, batch, agents]
    reward: Tensor  # [time, batch]
    terminated: Tensor  # [time, batch]: ended for good, not merely cut short
    played: Tensor  # [time, batch]: a step was taken from this slot

    @classmethod
    def from_batch(cls, batch: Batch) -> Episodes:
        def column(key: str) -> Tensor:
            return batch[key].transpose(0, 1)

        filled = column("filled")[..., 0].bool()
        played = torch.cat([filled[1:], torch.zeros_like(filled[:1])])
        return cls(
            obs=column("obs"),
            state=column("state"),
            available=column("avail_actions"),
            actions=column("actions")[..., 0] * played.unsqueeze(-1),
            reward=column("reward")[..., 0],
            terminated=column("terminated")[..., 0].bool() & played,
            played=played,
        )

    @property
    def columns(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def last_actions(self) -> Tensor:
        return torch.cat([torch.full_like(self.actions[:1], NO_ACTION), self.actions[:-1]])

    @property
    def needs_value(self) -> Tensor:
        """The slots that were played from, and a truncated episode's last, to bootstrap from."""
        return self.played | (self.played & ~self.terminated).roll(1, 0)

    def split(self, count: int) -> list[Episodes]:
        """Up to `count` nearly equal sets of whole episodes."""
        count = min(count, self.played.shape[1])
        pieces = (column.tensor_split(count, 1) for column in self.columns)
        return [Episodes(*part) for part in zip(*pieces)]

    def trimmed(self) -> Episodes:
        """Without the slots that are padding in every episode."""
        slots = int(self.played.sum(0).max()) + 1
        return Episodes(*(column[:slots] for column in self.columns))
