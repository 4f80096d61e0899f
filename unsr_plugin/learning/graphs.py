"""A whole gradient as one CUDA graph. Launched one by one, its kernels leave a GPU mostly idle."""

from __future__ import annotations

import gc
import math
from dataclasses import dataclass
from typing import Callable, Sequence

import torch
from torch import Tensor

from unsr_plugin.learning.episodes import Episodes

Computation = Callable[[Episodes], Sequence[Tensor]]

TIME_GRAIN = 8  # a graph has one shape, so episodes are padded to a multiple of this many slots


@dataclass
class _Graph:
    inputs: Episodes
    replay: Callable[[], None]
    outputs: Sequence[Tensor]


class Graphs:
    """Replays `compute`, which may read its episodes and `weights`, and nothing back to the CPU."""

    def __init__(self, compute: Computation, weights: Sequence[Tensor]) -> None:
        self._compute = compute
        self._homes = [(weight, weight.data) for weight in weights]
        self._stream = torch.cuda.Stream()
        self._capacity = 0  # slots

    def __call__(self, episodes: Episodes) -> Sequence[Tensor]:
        self._bring_weights_home()
        slots, count = episodes.played.shape
        shape = (math.ceil(slots / TIME_GRAIN) * TIME_GRAIN, count)
        if math.prod(shape) > self._capacity:
            self._start_afresh(episodes, math.prod(shape))
        if shape not in self._graphs:
            self._graphs[shape] = self._capture(shape)
        graph = self._graphs[shape]
        for buffer, column in zip(graph.inputs.columns, episodes.columns):
            buffer[:slots], buffer[slots:] = column, 0
        graph.replay()
        return [output.clone() for output in graph.outputs]

    def _bring_weights_home(self) -> None:
        """A graph reads fixed addresses, and PyMARL3 moves the agent to the CPU for rollouts."""
        for weight, home in self._homes:
            if weight.data_ptr() != home.data_ptr():
                weight.data = home.copy_(weight.data)

    def _start_afresh(self, like: Episodes, capacity: int) -> None:
        """All graphs share their memory. If the largest comes first, the others fit into its."""
        self._graphs: dict[tuple[int, int], _Graph] = {}
        self._pool, self._capacity = torch.cuda.graph_pool_handle(), capacity
        self._buffers = [column.new_zeros(capacity, *column.shape[2:]) for column in like.columns]

    def _capture(self, shape: tuple[int, int]) -> _Graph:
        inputs = Episodes(*(b[: math.prod(shape)].unflatten(0, shape) for b in self._buffers))
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # libraries and caches set themselves up on first use
            self._compute(Episodes(*(column[:1] for column in inputs.columns)))
        gc.collect()  # freeing another graph would spoil the capture
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream):
            outputs = self._compute(inputs)
        return _Graph(inputs, graph.replay, outputs)
