"""Turns the encoder's blocks into instructions for the packed kernel.

The blocks are traced, so that their structure is written in one place: `models/encoder.py`.
"""

from __future__ import annotations

import operator
import threading
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, fx, nn

from unsr_plugin.errors import UnsrError
from unsr_plugin.models.backends.attention import Attention
from unsr_plugin.models.kernels import recurrence
from unsr_plugin.models.kernels.operators import NORM_EPSILON
from unsr_plugin.models.kernels.simd import LANES

TILE_TOKENS = 128  # a tile's activations and gradients should stay in the L2 cache


class _Tracer(fx.Tracer):
    def call_module(self, module: nn.Module, forward: object, args: tuple, kwargs: dict) -> object:
        if isinstance(module, Attention):
            return self.create_proxy("call_module", self.path_of_module(module), args, kwargs)
        return super().call_module(module, forward, args, kwargs)  # type: ignore[arg-type]


def _unsupported(what: object) -> UnsrError:
    return UnsrError(f"The packed back end has no kernel for {what}: use attention_backend=dense.")


class Program:
    """The instructions of a stack of blocks, and the layers that hold their weights."""

    def __init__(self, blocks: nn.ModuleList, width: int) -> None:
        self._layers: list[nn.Linear | nn.LayerNorm] = []
        self._steps: list[tuple[int, ...]] = []
        self._widths = [width]
        for block in blocks:
            self._trace(block)
        self.instructions = np.array(self._steps, recurrence.INSTRUCTION)
        self._local = threading.local()

    def _trace(self, block: nn.Module) -> None:
        x, _mask, *nodes, _output = _Tracer().trace(block).nodes
        values = {x: len(self._steps)}
        for node in nodes:
            if node.target is operator.add:
                continue  # done by the norm that follows
            if node.op != "call_module":
                raise _unsupported(node.target)
            layer, source = block.get_submodule(node.target), node.args[0]
            if isinstance(layer, nn.LayerNorm) and source.target is operator.add:
                reader, (source, addend) = source, source.args
            else:
                reader, addend = node, None
            shared = reader is not list(source.users)[-1]
            if source not in values or (shared and not isinstance(layer, nn.Linear)):
                raise _unsupported(f"the input of {node.target}")
            self._append(layer, values[source], values.get(addend), shared)
            values[node] = len(self._steps)

    def _append(self, layer: nn.Module, source: int, addend: int | None, shared: bool) -> None:
        inputs = self._widths[source]
        offset = sum(known.weight.numel() + known.bias.numel() for known in self._layers)
        if isinstance(layer, nn.Linear):
            code, second, outputs = recurrence.LINEAR, 0, layer.out_features
        elif isinstance(layer, nn.ReLU):
            code, second, outputs = recurrence.RELU, 0, inputs
        elif isinstance(layer, Attention):
            code, second, outputs = recurrence.ATTEND, layer.heads, inputs // 3
        elif isinstance(layer, nn.LayerNorm) and addend is not None and layer.eps == NORM_EPSILON:
            code, second, outputs = recurrence.ADD_NORM, addend, inputs
        else:
            raise _unsupported(layer)
        if isinstance(layer, (nn.Linear, nn.LayerNorm)):
            self._layers.append(layer)
        self._steps.append((code, source, second, inputs, outputs, offset, shared))
        self._widths.append(outputs)

    def flat_weights(self) -> Tensor:
        """All the weights in the kernel's order. Gradients flow back through this to the layers."""
        parts = [(layer.weight.t().reshape(-1), layer.bias) for layer in self._layers]
        return torch.cat([part for pair in parts for part in pair])

    def workspace(self, slots: int) -> recurrence.Workspace:
        """This thread's scratch memory."""
        spaces = vars(self._local)
        key = f"for {slots} slots"
        if key not in spaces:
            steps, width = self.instructions, self._widths[0]
            heads = steps["second"][steps["operator"] == recurrence.ATTEND].max()
            tokens = max(TILE_TOKENS, slots)
            spaces[key] = recurrence.Workspace(
                values=scratch(len(steps) + 1, tokens, max(self._widths)),
                gradients=scratch(len(steps) + 1, tokens, max(self._widths)),
                kept=scratch(len(steps), heads, tokens, max(slots, width)),
                stats=scratch(len(steps), 3, tokens),
                flipped=scratch(width, tokens + LANES),
                spare=scratch(slots, slots),
            )
        return spaces[key]


def scratch(*shape: int) -> np.ndarray:
    """Aligned zeros, with rows of whole vectors."""
    return torch.zeros(*shape[:-1], -(-shape[-1] // LANES) * LANES).numpy()


_programs: WeakKeyDictionary[nn.ModuleList, Program] = WeakKeyDictionary()


def program_of(blocks: nn.ModuleList, width: int) -> Program:
    """Tracing patches torch for all threads, so make the first call before starting any."""
    if blocks not in _programs:
        _programs[blocks] = Program(blocks, width)
    return _programs[blocks]
