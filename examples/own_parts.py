"""A mixer and a head of one's own. Neither needs an edit to UNSR or to a host:

unsr train --config=unsr --env-config=smax with \
    mixer=examples/own_parts.py:WeightedSum mixer_args.width=16 \
    head=examples/own_parts.py:MaxHead head_args.segment=enemies
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unsr_plugin.models.encoding import Encoding


class WeightedSum(nn.Module):
    """Any mixer with PyMARL's signature fits. The entries of `mixer_args` are on `args`."""

    def __init__(self, args: Any) -> None:
        super().__init__()
        self.weights = nn.Sequential(
            nn.Linear(args.state_shape, args.width), nn.ReLU(), nn.Linear(args.width, args.n_agents)
        )

    def forward(self, qs: Tensor, states: Tensor) -> Tensor:
        # qs: [batch, time, agents]. states: [batch, time, state].
        return (self.weights(states).abs() * qs).sum(-1, keepdim=True)


class MaxHead(nn.Module):
    """Z from the memory and the element-wise maximum over one segment's tokens."""

    def __init__(self, args: Any) -> None:
        super().__init__()
        self.segment = args.segment
        self.emb = nn.Linear(2 * args.token_dim, args.unit_state_dim)
        self.q = nn.Linear(args.unit_state_dim, args.n_actions)

    def forward(self, f: Encoding) -> tuple[Tensor, Tensor]:
        z = self.emb(torch.cat([f.memory, f.entities(self.segment).amax(-2)], -1)).relu()
        return self.q(z), z
