"""The dense time loop: unrolled under autograd, or replayed from one step with fixed buffers.

x: [time, rows, slots - 1, width]. mask: [time, rows, 1, 1, slots]. active: [time, rows, 1].
memory: [rows, width]. Both ways return f, [time, rows, slots, width], and the last memory.
"""

from __future__ import annotations

import copy
import threading
from functools import cached_property
from typing import Any, Callable

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def _step(
    blocks: nn.ModuleList, x: Tensor, mask: Tensor, active: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    f = torch.cat([memory.unsqueeze(1), x], 1)
    for block in blocks:
        f = block(f, mask)
    return f, torch.where(active, f[:, 0], memory)


def unrolled(
    blocks: nn.ModuleList, x: Tensor, mask: Tensor, active: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    outputs = []
    for inputs in zip(x.unbind(), mask.unbind(), active.unbind()):
        f, memory = _step(blocks, *inputs, memory)
        outputs.append(f)
    return torch.stack(outputs), memory


def replayed(
    blocks: nn.ModuleList, x: Tensor, mask: Tensor, active: Tensor, memory: Tensor
) -> tuple[Tensor, Tensor]:
    """Keeps only each step's inputs, and recomputes the step in the backward pass.

    That bounds the memory. It also lets a GPU launch a whole step as one CUDA graph.
    """
    steps = vars(_local)
    key = f"{blocks} {x.shape[1:]} {x.device} {x.dtype}"
    steps[key] = steps.pop(key, None) or _FixedStep(blocks, x[0], mask[0], active[0], memory)
    if len(steps) > _SHAPES_KEPT:
        del steps[next(iter(steps))]
    weights = parameters_to_vector(blocks.parameters())
    return _Replay.apply(steps[key], weights, x, mask, active, memory)


_local = threading.local()
_SHAPES_KEPT = 6


def _captured(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    if device.type != "cuda":
        return work
    with torch.cuda.device(device):
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # libraries set themselves up outside the capture
            work()
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side):
            work()
    return graph.replay


class _FixedStep:
    """One step's buffers and its own copy of the blocks, to serve any network of their shape."""

    def __init__(self, blocks: nn.ModuleList, *inputs: Tensor) -> None:
        self.blocks = copy.deepcopy(blocks).requires_grad_()
        self.weights = parameters_to_vector(self.blocks.parameters()).detach()
        vector_to_parameters(self.weights, self.blocks.parameters())  # makes them views of it
        self.x, self.mask, self.active, self.memory = (part.detach().clone() for part in inputs)
        rows, slots, width = self.x.shape
        self.f, self.d_f = (
            self.x.new_zeros(rows, slots + 1, width),
            self.x.new_zeros(rows, slots + 1, width),
        )
        self.d_x, self.d_memory = torch.zeros_like(self.x), torch.zeros_like(self.memory)
        self.d_weights = torch.zeros_like(self.weights)

    def load(self, t: int, x: Tensor, mask: Tensor, active: Tensor) -> None:
        self.x.copy_(x[t])
        self.mask.copy_(mask[t])
        self.active.copy_(active[t])

    @cached_property
    def forward(self) -> Callable[[], None]:
        @torch.no_grad()
        def work() -> None:
            f, memory = _step(self.blocks, self.x, self.mask, self.active, self.memory)
            self.f.copy_(f)
            self.memory.copy_(memory)

        return _captured(work, self.x.device)

    @cached_property
    def backward(self) -> Callable[[], None]:
        @torch.enable_grad()
        def work() -> None:
            x, memory = self.x.detach().requires_grad_(), self.memory.detach().requires_grad_()
            d_x, d_memory, *d_weights = torch.autograd.grad(
                _step(self.blocks, x, self.mask, self.active, memory),
                [x, memory, *self.blocks.parameters()],
                [self.d_f, self.d_memory],
            )
            self.d_x.copy_(d_x)
            self.d_memory.copy_(d_memory)
            self.d_weights += parameters_to_vector(d_weights)

        return _captured(work, self.x.device)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        step: _FixedStep,
        weights: Tensor,
        x: Tensor,
        mask: Tensor,
        active: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor]:
        # Capturing overwrites the buffers, and must not happen on autograd's own thread.
        advance, ctx.retreat = step.forward, any(ctx.needs_input_grad) and step.backward
        f, memories = x.new_empty(len(x), *step.f.shape), x.new_empty(len(x), *memory.shape)
        step.weights.copy_(weights)
        step.memory.copy_(memory)
        for t in range(len(x)):
            step.load(t, x, mask, active)
            memories[t] = step.memory
            advance()
            f[t] = step.f
        ctx.step = step
        ctx.save_for_backward(weights, x, mask, active, memories)
        return f, step.memory.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_f: Tensor, d_memory: Tensor) -> tuple[Tensor | None, ...]:
        step, (weights, x, mask, active, memories) = ctx.step, ctx.saved_tensors
        d_x = torch.empty_like(x)
        step.weights.copy_(weights)
        step.d_memory.copy_(d_memory)
        step.d_weights.zero_()
        for t in reversed(range(len(x))):
            step.load(t, x, mask, active)
            step.memory.copy_(memories[t])
            step.d_f.copy_(d_f[t])
            ctx.retreat()
            d_x[t] = step.d_x
        return None, step.d_weights.clone(), d_x, None, None, step.d_memory.clone()
