"""The CPU's arrangement: only the tokens that living agents see, as one matrix."""

from __future__ import annotations

import copy
from functools import lru_cache
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from unsr_plugin.layout import Segment
from unsr_plugin.models.backends.functions import FlatLinear, Match, Mean, Recurrence, as_array
from unsr_plugin.models.backends.program import program_of
from unsr_plugin.models.kernels import packing
from unsr_plugin.models.kernels.packing import Packing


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
        f, last = Recurrence.apply(program, self._index, weights, memory.flatten(0, 1), *embedded)
        return f, last.view(memory.shape)

    def flat_linear(self, f: Tensor, layer: nn.Linear) -> Tensor:
        transposed = self._once(layer, lambda: as_array(layer.weight.t()))
        return FlatLinear.apply(self._index, transposed, f, layer.weight, layer.bias)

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

    def _owners(self, kind: int) -> np.ndarray:
        return self._index.owners[self._kinds[kind][0] : self._kinds[kind][-1]]

    def mean(self, kind: int, values: Tensor) -> Tensor:
        return Mean.apply(values, self._owners(kind), len(self._places))

    def match(self, kind: int, values: Tensor, vectors: Tensor) -> Tensor:
        return Match.apply(values, vectors, self._owners(kind), self._kinds[kind])

    def by_slot(self, kind: int, values: Tensor) -> Tensor:
        sizes = np.diff(self._kinds[kind])
        full = values.new_zeros(len(self._places), len(sizes), values.shape[-1])
        full[self._owners(kind), np.repeat(np.arange(len(sizes)), sizes)] = values
        return full

    def select(self, values: Tensor) -> Tensor:
        return values.flatten(0, 2).index_select(0, self._places)

    def spread(self, values: Tensor) -> Tensor:
        full = values.new_zeros(self._shape.numel(), values.shape[-1])
        return full.index_copy_(0, self._places, values).view(*self._shape, -1)
