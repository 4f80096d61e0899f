"""Mixers turn the agents' Q-values into the team's."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from unsr_plugin.models.encoder import mlp


class AttentionMixer(nn.Module):
    """Q_tot = sum over heads of |W_m(s)| Q_head + V(s), where Q_head = sum over agents of a_i Q_i.

    No weight is negative or sees an action, so each agent's greedy action is the team's.
    """

    def __init__(
        self,
        state_width: int,
        query_width: int,
        heads: int,
        head_width: int,
        hyper_width: int,
        state_value: bool,
    ) -> None:
        super().__init__()
        self.heads, self.head_width = heads, head_width
        self.w_s = nn.Linear(state_width, heads * head_width)
        self.w_z = nn.Linear(query_width, heads * head_width, bias=False)  # softmax cancels a bias
        self.w_m = mlp(state_width, hyper_width, heads)
        self.v = mlp(state_width, head_width, 1) if state_value else None

    def attention(self, states: Tensor, queries: Tensor, alive: Tensor) -> Tensor:
        """a = softmax over agents of (W_s s) . (W_z Z_i) / sqrt(d_s), as [..., heads, agents]."""
        keys = self.w_s(states).unflatten(-1, (self.heads, self.head_width)) * self.head_width**-0.5
        # W_z meets the one key, not every agent's Z: the same product, for less work.
        w_z = self.w_z.weight.unflatten(0, (self.heads, self.head_width))
        scores = torch.einsum("...hd,hdz->...hz", keys, w_z).contiguous() @ queries.mT
        return scores.masked_fill(~alive.unsqueeze(-2), torch.finfo(scores.dtype).min).softmax(-1)

    def forward(self, qs: Tensor, states: Tensor, queries: Tensor, alive: Tensor) -> Tensor:
        # qs, alive: [..., agents]. states: [..., state]. queries: [..., agents, width].
        q_heads = (self.attention(states, queries, alive) * qs.unsqueeze(-2)).sum(-1)
        q_tot = (self.w_m(states).abs() * q_heads).sum(-1, keepdim=True)
        return q_tot if self.v is None else q_tot + self.v(states)


class QMixer(nn.Module):
    """QMIX: two layers whose non-negative weights come from the state."""

    def __init__(self, state_width: int, n_agents: int, width: int, hyper_width: int) -> None:
        super().__init__()
        self.w1, self.b1 = (
            mlp(state_width, hyper_width, n_agents * width),
            nn.Linear(state_width, width),
        )
        self.w2, self.b2 = mlp(state_width, hyper_width, width), mlp(state_width, width, 1)

    def forward(self, qs: Tensor, states: Tensor) -> Tensor:
        w1 = self.w1(states).abs().unflatten(-1, (qs.shape[-1], -1))
        hidden = functional.elu((qs.unsqueeze(-1) * w1).sum(-2) + self.b1(states))
        return (hidden * self.w2(states).abs()).sum(-1, keepdim=True) + self.b2(states)


class VdnMixer(nn.Module):
    def forward(self, qs: Tensor, states: Tensor) -> Tensor:
        return qs.sum(-1, keepdim=True)


def takes_queries(mixer: nn.Module) -> bool:
    """Otherwise it has PyMARL's signature, `forward(qs, states)`."""
    return "queries" in inspect.signature(mixer.forward).parameters


# Each entry builds a mixer from PyMARL-style args. A patched host has this same dict as
# `modules.mixers.REGISTRY`.
REGISTRY: dict[str, Callable[[Any], nn.Module]] = {
    "unsr_mixer": lambda args: AttentionMixer(
        args.state_shape,
        args.query_shape,
        args.mixer_heads,
        args.mixing_embed_dim,
        args.hypernet_embed,
        args.mixer_state_value,
    ),
    "qmix": lambda args: QMixer(
        args.state_shape, args.n_agents, args.mixing_embed_dim, args.hypernet_embed
    ),
    "vdn": lambda args: VdnMixer(),
}
