"""The CPU's arrangement: only the tokens that living agents see, as one matrix."""

from __future__ import annotations

import copy
from functools import lru_cache
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from unsr_plugin.layout import Segment
from unsr_plugin.models.backends.program import Program, program_of
from unsr_plugin.models.kernels import packing, recurrence
from unsr_plugin.models.kernels.packing import Packing

_STRIP = 64  # tokens that `flat_linear` handles at once


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, program: Program, index: Packing, weights: Tensor, memory: Tensor, *parts: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = torch.cat([torch.empty_like(parts[0]), *parts])  # the kernel fills in the memories
        out, memory = torch.empty_like(x), memory.clone(memory_format=torch.contiguous_format)
        work = program.workspace(len(index.slot_bounds) - 1)
        recurrence.forward(
            out.numpy(),
            x.numpy(),
            memory.numpy(),
            program.instructions,
            _array(weights),
            index,
            work,
        )
        ctx.program, ctx.index, ctx.sizes = program, index, [len(part) for part in parts]
        ctx.save_for_backward(x, weights)
        return out, memory

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor, d_memory: Tensor) -> tuple[Tensor | None, ...]:
        x, weights = ctx.saved_tensors
        d_x, d_weights = torch.empty_like(x), torch.zeros_like(weights)
        d_memory = d_memory.clone(memory_format=torch.contiguous_format)
        recurrence.backward(
            *map(_array, (d_x, d_weights, d_memory, d_out, x)),
            ctx.program.instructions,
            *map(_array, (weights, weights.clone())),
            ctx.index,
            ctx.program.workspace(len(ctx.index.slot_bounds) - 1),
        )
        return None, None, d_weights, d_memory, *d_x[ctx.sizes[0] :].split(ctx.sizes)


class _FlatLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, index: Packing, transposed: np.ndarray, x: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        out = bias.repeat(len(index.places), 1)
        spare = torch.empty(_STRIP, len(bias))
        packing.flat_linear(out.numpy(), _array(x), transposed, index, spare.numpy())
        ctx.index = index
        ctx.save_for_backward(x, weight)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        d_x, d_weight = torch.empty_like(x), torch.zeros(weight.shape)
        arrays = map(_array, (d_x, d_weight, d_out, x, weight))
        packing.flat_linear_gradient(*arrays, ctx.index, torch.empty(_STRIP, len(weight)).numpy())
        return None, None, d_x, d_weight, d_out.sum(0)


class _SumRows(torch.autograd.Function):
    """out[index[i]] += x[i]. Torch's own index_add is many times slower on rows this short."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, rows: int) -> Tensor:
        out, ctx.index = torch.zeros(rows, x.shape[1]), index
        packing.sum_rows(out.numpy(), _array(x), index.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return d_out.contiguous().index_select(0, ctx.index), None, None


class _TakeRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor) -> Tensor:
        ctx.index, ctx.rows = index, len(x)
        return x.contiguous().index_select(0, index)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _SumRows.apply(d_out, ctx.index, ctx.rows), None


@lru_cache(maxsize=None)
def _spans(entities: tuple[Segment, ...]) -> np.ndarray:
    """Each entity's first and last-plus-one column of the observation."""
    spans = [(at, at + s.width) for s in entities for at in range(s.offset, s.stop, s.width)]
    return np.array(spans, np.int64).reshape(-1, 2)


class PackedTokens:
    """`Tokens` as [tokens, width] and views as [views, width], in `kernels.packing`'s order.

    `prepared` keeps weights in the form that the kernels read. Steps that share the dict, as those
    of one episode do, prepare them only once.
    """

    def __init__(
        self,
        entities: tuple[Segment, ...],
        obs: Tensor,
        own: Tensor,
        active: Tensor,
        mask_unseen: bool,
        prepared: dict[Any, Any],
    ) -> None:
        self._shape, self._prepared = active.shape, prepared
        spans, values, places = _spans(entities), obs.numpy(), np.flatnonzero(active.numpy())
        views = len(places)
        visible = np.empty((views, len(spans)), bool)
        counts = np.zeros(len(spans) + 3, np.int64)
        counts[1:3] = views
        packing.find_visible(visible, counts[3:], values, places, spans, mask_unseen)
        bounds = counts.cumsum()
        members, owners = np.empty((2, bounds[-1]), np.int64)
        self._index = Packing(places, np.empty(views + 1, np.int64), members, bounds, owners, True)
        widest = max((segment.width for segment in entities), default=0)
        rows = np.empty((bounds[-1] - 2 * views, widest), np.float32)
        packing.pack(rows, self._index, bounds.copy(), values, visible, spans)

        self._places = torch.from_numpy(places)
        self.features = [self.select(own)]
        self._kinds: list[np.ndarray] = []  # each kind's slot bounds
        slot = 2
        for segment in entities:
            self._kinds.append(bounds[slot : slot + segment.count + 1])
            start, stop = bounds[slot] - 2 * views, bounds[slot + segment.count] - 2 * views
            self.features.append(torch.from_numpy(rows[start:stop, : segment.width]))
            slot += segment.count

    def _once(self, module: nn.Module, prepare: Callable[[], Any]) -> Any:
        key = (module, torch.is_grad_enabled())
        if key not in self._prepared:
            self._prepared[key] = prepare()
        return self._prepared[key]

    def recur(
        self, blocks: nn.ModuleList, embedded: Sequence[Tensor], memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        program = program_of(blocks, memory.shape[-1])
        weights = self._once(blocks, program.flat_weights)
        f, last = _Recurrence.apply(program, self._index, weights, memory.flatten(0, 1), *embedded)
        return f, last.view(memory.shape)

    def flat_linear(self, f: Tensor, layer: nn.Linear) -> Tensor:
        transposed = self._once(layer, lambda: _array(layer.weight.t()))
        return _FlatLinear.apply(self._index, transposed, f, layer.weight, layer.bias)

    def without_memory(self) -> PackedTokens:
        tokens, index = copy.copy(self), self._index
        tokens._index = index._replace(
            view_bounds=index.view_bounds - np.arange(len(index.view_bounds)),
            members=index.members[index.members >= len(index.places)],
            slot_bounds=index.slot_bounds[1:],
            remembers=False,
        )
        return tokens

    def split(self, f: Tensor) -> Sequence[Tensor]:
        return f.split([len(self._places), *map(len, self.features)])

    def _owners(self, kind: int) -> Tensor:
        return torch.from_numpy(self._index.owners[self._kinds[kind][0] : self._kinds[kind][-1]])

    def mean(self, kind: int, values: Tensor) -> Tensor:
        owners, views = self._owners(kind), len(self._places)
        seen = torch.bincount(owners, minlength=views).clamp(min=1)
        return _SumRows.apply(values, owners, views) / seen.unsqueeze(-1)

    def broadcast(self, kind: int, values: Tensor) -> Tensor:
        return _TakeRows.apply(values, self._owners(kind))

    def by_slot(self, kind: int, values: Tensor) -> Tensor:
        sizes, views = np.diff(self._kinds[kind]), len(self._places)
        slots = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes))
        full = _SumRows.apply(values, self._owners(kind) * len(sizes) + slots, views * len(sizes))
        return full.view(views, len(sizes), values.shape[-1])

    def select(self, values: Tensor) -> Tensor:
        return values.flatten(0, 2).index_select(0, self._places)

    def spread(self, values: Tensor) -> Tensor:
        full = values.new_zeros(self._shape.numel(), values.shape[-1])
        return full.index_copy_(0, self._places, values).view(*self._shape, -1)
