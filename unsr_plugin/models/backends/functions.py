"""The packed kernels as autograd functions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from unsr_plugin.models.backends.program import Program
from unsr_plugin.models.kernels import packing, recurrence
from unsr_plugin.models.kernels.packing import Packing

_STRIP = 64  # tokens that `flat_linear` handles at once


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class Recurrence(torch.autograd.Function):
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
            as_array(weights),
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
            *map(as_array, (d_x, d_weights, d_memory, d_out, x)),
            ctx.program.instructions,
            *map(as_array, (weights, weights.clone())),
            ctx.index,
            ctx.program.workspace(len(ctx.index.slot_bounds) - 1),
        )
        return None, None, d_weights, d_memory, *d_x[ctx.sizes[0] :].split(ctx.sizes)


class FlatLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, index: Packing, transposed: np.ndarray, x: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        out = bias.expand(len(index.places), -1).clone(memory_format=torch.contiguous_format)
        spare = torch.empty(_STRIP, len(bias))
        packing.flat_linear(out.numpy(), as_array(x), transposed, index, spare.numpy())
        ctx.index = index
        ctx.save_for_backward(x, weight)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        d_x, d_weight = torch.empty_like(x), torch.zeros(weight.shape)
        arrays = map(as_array, (d_x, d_weight, d_out, x, weight))
        packing.flat_linear_gradient(*arrays, ctx.index, torch.empty(_STRIP, len(weight)).numpy())
        return None, None, d_x, d_weight, d_out.sum(0)


class Mean(torch.autograd.Function):
    """Over each view's tokens. Torch's index_add is many times slower on rows this short."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, owners: np.ndarray, views: int) -> Tensor:
        sums, counts = np.zeros((views, x.shape[1]), np.float32), np.zeros(views, np.float32)
        packing.sum_rows(sums, counts, as_array(x), owners)
        ctx.owners, ctx.counts = owners, np.maximum(counts, 1)[:, None]
        return torch.from_numpy(sums / ctx.counts)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        shares = torch.from_numpy(as_array(d_out) / ctx.counts)
        return shares.index_select(0, torch.from_numpy(ctx.owners)), None, None


class Match(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, vectors: Tensor, owners: np.ndarray, bounds: np.ndarray
    ) -> Tensor:
        out = torch.zeros(len(vectors), len(bounds) - 1)
        packing.match(out.numpy(), as_array(x), as_array(vectors), owners, bounds)
        ctx.index = owners, bounds
        ctx.save_for_backward(x, vectors)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, vectors = ctx.saved_tensors
        d_x, d_vectors = torch.empty(x.shape), torch.zeros(vectors.shape)
        packing.match_gradient(*map(as_array, (d_x, d_vectors, d_out, x, vectors)), *ctx.index)
        return d_x, d_vectors, None, None
