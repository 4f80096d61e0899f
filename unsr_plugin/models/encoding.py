"""The encoder's output f = {h(t), e_1..e_m}, as a head reads it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from unsr_plugin.layout import EntityLayout
from unsr_plugin.models.backends.tokens import Tokens


@dataclass
class Encoding:
    """Results have leading axes that stand for agents and steps, written `...` here.

    They differ between the back ends, so a head should work along the last axes only.
    """

    layout: EntityLayout
    tokens: Tokens
    values: Tensor
    obs: Tensor  # [time, batch, agents, obs_size]

    @cached_property
    def _parts(self) -> Sequence[Tensor]:
        return self.tokens.split(self.values)

    @property
    def memory(self) -> Tensor:
        """h(t): [..., width]."""
        return self._parts[0]

    @property
    def own(self) -> Tensor:
        """The self token: [..., width]."""
        return self._parts[1]

    def entities(self, name: str) -> Tensor:
        """A segment's tokens, with zeros for the unseen: [..., count, width]."""
        kind = self.layout.kind_of(name)
        return self.tokens.by_slot(kind, self._parts[2 + kind])

    def pooled(self) -> list[Tensor]:
        """For each segment of entities, the mean of its visible tokens: [..., width]."""
        return [self.tokens.mean(kind, part) for kind, part in enumerate(self._parts[2:])]

    def flat_linear(self, layer: nn.Linear) -> Tensor:
        """layer(flatten(f)): [..., outputs]."""
        return self.tokens.flat_linear(self.values, layer)

    def match_targets(self, vector: Tensor) -> Tensor:
        """`vector`, [..., width], dotted with each targeted action's target: [..., targeted].

        A target that is out of sight gives zero.
        """
        layout, targets = self.layout, self.layout.targets
        if targets is None:
            return vector[..., :0]
        attacks = self._match(targets.segment, vector, layout.n_targeted)
        if targets.healer_column is None:
            return attacks
        slot = _patients(layout.n_agents, layout.n_targeted, vector.device)
        slot = self.tokens.select(slot.expand(*self.obs.shape[:-1], -1))
        heals = self._match(layout.entities[0].name, vector, layout.n_agents).gather(-1, slot)
        is_healer = self.tokens.select(self.obs[..., targets.healer_column, None]) != 0
        return torch.where(is_healer, heals, attacks)

    def _match(self, name: str, vector: Tensor, length: int) -> Tensor:
        kind = self.layout.kind_of(name)
        dots = self.tokens.match(kind, self._parts[2 + kind], vector)
        missing = length - dots.shape[-1]
        return functional.pad(dots, (0, missing)) if missing else dots


@lru_cache(maxsize=None)
def _patients(n_agents: int, n_targeted: int, device: torch.device) -> Tensor:
    """The ally slot that each agent's action j heals: agent j's, or else one past the last."""
    agent = torch.arange(n_agents, device=device).unsqueeze(1)
    patient, nobody = torch.arange(n_targeted, device=device), n_agents - 1
    slot = patient - (patient > agent).long()  # an agent's own row is missing from its allies
    return slot.masked_fill(patient == agent, nobody).clamp(max=nobody)
