"""The GPU's arrangement: every slot of every agent, with static shapes and a mask."""

from __future__ import annotations

import copy
from functools import partial
from typing import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from unsr_plugin.layout import Segment

# With two blocks, autograd keeps some 80 bytes for each value of each token. Past this many values
# in a pass, it keeps only each step's inputs, and recomputes the step in the backward pass.
KEEP_LIMIT = 50_000_000


def _step(
    blocks: nn.ModuleList, x: Tensor, mask: Tensor, active: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    # x: [rows, slots - 1, width]. mask: [rows, 1, 1, slots]. active: [rows, 1].
    f = torch.cat([memory.unsqueeze(1), x], 1)
    for block in blocks:
        f = block(f, mask)
    return f, torch.where(active, f[:, 0], memory)


def _unroll(
    blocks: nn.ModuleList, x: Tensor, mask: Tensor, active: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    step, outputs = partial(_step, blocks), []
    if x.requires_grad and x.numel() * len(blocks) > 2 * KEEP_LIMIT:
        step = partial(checkpoint, step, use_reentrant=False, preserve_rng_state=False)
    for inputs in zip(x.unbind(), mask.unbind(), active.unbind()):
        f, memory = step(*inputs, memory)
        outputs.append(f)
    return torch.stack(outputs), memory


class DenseTokens:
    """`Tokens` as [time, batch, agents, slots, width], and views without the slots."""

    def __init__(
        self,
        entities: tuple[Segment, ...],
        obs: Tensor,
        own: Tensor,
        active: Tensor,
        mask_unseen: bool,
    ) -> None:
        rows = [obs[..., s.offset : s.stop].unflatten(-1, (s.count, s.width)) for s in entities]
        self.features = [own.unsqueeze(-2), *rows]
        self._active = active.unsqueeze(-1)
        always = active.new_ones((*active.shape, 2))
        visible = torch.cat([always, *((row != 0).any(-1) for row in rows)], -1)
        self._visible = visible if mask_unseen else torch.ones_like(visible)
        self._counts, self._first_slot = [1, 1, *(segment.count for segment in entities)], 0

    def recur(
        self, blocks: nn.ModuleList, embedded: Sequence[Tensor], memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = torch.cat(list(embedded), -2).flatten(1, 2)
        mask = torch.zeros_like(self._visible, dtype=x.dtype)
        mask = mask.masked_fill_(~self._visible, -torch.inf).flatten(1, 2)[:, :, None, None]
        f, last = _unroll(blocks, x, mask, self._active.flatten(1, 2), memory.flatten(0, 1))
        f *= self._visible.flatten(1, 2).unsqueeze(-1)
        return f.view(*self._visible.shape, -1), last.view(memory.shape)

    def flat_linear(self, f: Tensor, layer: nn.Linear) -> Tensor:
        return layer(f[..., self._first_slot :, :].flatten(-2))

    def without_memory(self) -> DenseTokens:
        tokens = copy.copy(self)
        tokens._visible, tokens._first_slot = self._visible.clone(), 1
        tokens._visible[..., 0] = False
        return tokens

    def split(self, f: Tensor) -> Sequence[Tensor]:
        memory, own, *kinds = f.split(self._counts, -2)
        return [memory.squeeze(-2), own.squeeze(-2), *kinds]

    def mean(self, kind: int, values: Tensor) -> Tensor:
        seen = self._visible.split(self._counts, -1)[2 + kind].sum(-1, keepdim=True)
        return values.sum(-2) / seen.clamp(min=1)

    def match(self, kind: int, values: Tensor, vectors: Tensor) -> Tensor:
        return (values * vectors.unsqueeze(-2)).sum(-1)

    def by_slot(self, kind: int, values: Tensor) -> Tensor:
        return values

    def select(self, values: Tensor) -> Tensor:
        return values

    def spread(self, values: Tensor) -> Tensor:
        return values * self._active
