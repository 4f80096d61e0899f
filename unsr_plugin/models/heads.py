"""Heads turn the encoding f into Q and the unit-wise state Z.

A head is built from `args`, which holds the agent's settings, its `layout`, `n_actions` and the
entries of `head_args`. It returns (Q, Z), with a Z of width `unit_state_dim` or None.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor, nn

from unsr_plugin.models.encoder import mlp
from unsr_plugin.models.encoding import Encoding


class FlatHead(nn.Module):
    """The paper's: Z = ReLU(Linear(flatten(f))) and Q = MLP(Z)."""

    def __init__(self, args: Any) -> None:
        super().__init__()
        self.emb = nn.Linear(args.layout.n_slots * args.token_dim, args.unit_state_dim)
        self.q = mlp(args.unit_state_dim, args.unit_state_dim, args.n_actions)

    def forward(self, f: Encoding) -> tuple[Tensor, Tensor]:
        z = f.flat_linear(self.emb).relu()
        return self.q(z), z


class PooledHead(nn.Module):
    """Ours: Z from the memory, the self token and the pooled entities, in no particular order.

    Z gives the untargeted actions' values. It also gives a vector and a baseline: a targeted action
    is worth the baseline plus that vector's match with its target's token.
    """

    def __init__(self, args: Any) -> None:
        super().__init__()
        layout, width = args.layout, args.token_dim
        self.sizes = [layout.n_actions - layout.n_targeted, width, 1]
        self.emb = nn.Linear((2 + len(layout.entities)) * width, args.unit_state_dim)
        self.q = mlp(args.unit_state_dim, args.unit_state_dim, sum(self.sizes))

    def forward(self, f: Encoding) -> tuple[Tensor, Tensor]:
        z = self.emb(torch.cat([f.memory, f.own, *f.pooled()], -1)).relu()
        untargeted, vector, baseline = self.q(z).split(self.sizes, -1)
        targeted = baseline + f.match_targets(vector * vector.shape[-1] ** -0.5)
        return torch.cat([untargeted, targeted], -1), z


class UpdetHead(nn.Module):
    """UPDeT's: basic actions from the self token, each attack from its target's token, and no Z."""

    has_unit_state = False

    def __init__(self, args: Any) -> None:
        super().__init__()
        self.basic = nn.Linear(args.token_dim, args.n_actions - args.layout.n_targeted)
        self.attack = nn.Linear(args.token_dim, 1)

    def forward(self, f: Encoding) -> tuple[Tensor, None]:
        targeted = f.match_targets(self.attack.weight[0].expand_as(f.own)) + self.attack.bias
        return torch.cat([self.basic(f.own), targeted], -1), None


REGISTRY: dict[str, Callable[[Any], nn.Module]] = {
    "flat": FlatHead,
    "pooled": PooledHead,
    "updet": UpdetHead,
}
