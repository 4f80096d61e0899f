"""Runs a traced stack of blocks through time, a cache-sized tile of views at once.

The forward pass keeps only each view's incoming memory. The backward pass recomputes a tile from
that, which is faster than fetching its activations from main memory.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from unsr_plugin.models.kernels import kernel, operators, routine
from unsr_plugin.models.kernels.matmul import product, transpose
from unsr_plugin.models.kernels.packing import Packing, add_row, copy_row
from unsr_plugin.models.kernels.simd import reshaped

LINEAR, RELU, ADD_NORM, ATTEND = range(4)

# Value 0 is the program's input, and instruction i makes value i + 1.
INSTRUCTION = np.dtype(
    [
        ("operator", np.int64),
        ("source", np.int64),
        ("second", np.int64),  # ADD_NORM: the other addend. ATTEND: the number of heads.
        ("inputs", np.int64),  # the source's width
        ("outputs", np.int64),
        ("offset", np.int64),  # of its weights, in the flat vector
        ("shared", np.int64),  # whether a later instruction reads the source too
    ]
)


class Workspace(NamedTuple):
    values: ndarray  # [values, tile tokens, widest]
    gradients: ndarray  # the same
    kept: ndarray  # [instructions, heads, tile tokens, slots or width]: for the backward pass
    stats: ndarray  # [instructions, 3, tile tokens]
    flipped: ndarray  # [width, tile tokens + lanes]
    spare: ndarray  # [slots, slots]


@routine
def _forward(program: ndarray, weights: ndarray, bounds: ndarray, work: Workspace) -> None:
    n = bounds[-1] - bounds[0]
    for i, step in enumerate(program):
        x, out = work.values[step.source, :n, : step.inputs], work.values[i + 1, :n, : step.outputs]
        if step.operator == LINEAR:
            operators.linear(
                out,
                x,
                reshaped(weights[step.offset :], step.inputs + 1, step.outputs, step.outputs),
            )
        elif step.operator == RELU:
            operators.relu(out, x)
        elif step.operator == ADD_NORM:
            y, normed = (
                work.values[step.second, :n, : step.inputs],
                work.kept[i, 0, :n, : step.inputs],
            )
            affine = reshaped(weights[step.offset :], 2, step.inputs, step.inputs)
            operators.add_norm(out, x, y, affine, normed, work.stats[i])
        else:
            operators.attend(out, x, bounds, work.kept[i, : step.second], work.flipped)


@routine
def _backward(
    d_weights: ndarray, program: ndarray, transposed: ndarray, bounds: ndarray, work: Workspace
) -> None:
    n = bounds[-1] - bounds[0]
    for i in range(len(program) - 1, -1, -1):
        step = program[i]
        x = work.values[step.source, :n, : step.inputs]
        d_x = work.gradients[step.source, :n, : step.inputs]
        d_out = work.gradients[i + 1, :n, : step.outputs]
        if step.operator == LINEAR:
            matrix = reshaped(transposed[step.offset :], step.outputs, step.inputs, step.inputs)
            if step.shared:
                product(d_x, d_out, matrix, d_x)
            else:
                product(d_x, d_out, matrix)
            d_matrix = reshaped(
                d_weights[step.offset :], step.inputs + 1, step.outputs, step.outputs
            )
            operators.linear_weight_gradient(d_matrix, d_out, x)
        elif step.operator == RELU:
            operators.relu_gradient(d_x, d_out, x)
        elif step.operator == ADD_NORM:
            operators.add_norm_gradient(
                d_x,
                work.gradients[step.second, :n, : step.inputs],
                reshaped(d_weights[step.offset :], 2, step.inputs, step.inputs),
                d_out,
                reshaped(transposed[step.offset :], 2, step.inputs, step.inputs),
                work.kept[i, 0, :n, : step.inputs],
                work.stats[i],
            )
        else:
            kept = work.kept[i, : step.second]
            operators.attend_gradient(d_x, d_out, x, bounds, kept, work.flipped, work.spare)


@routine
def _tile_edge(packing: Packing, view: int, direction: int, rows: int, capacity: int) -> int:
    """The last view, going from `view`, of a tile: views of one step whose tokens fit."""
    bounds, edge = packing.view_bounds, view
    while 0 <= edge + direction < len(packing.places):
        low, high = min(view, edge + direction), max(view, edge + direction)
        same_step = packing.places[low] // rows == packing.places[high] // rows
        if not same_step or bounds[high + 1] - bounds[low] > capacity:
            break
        edge += direction
    return edge


@routine
def _gather(tile: ndarray, x: ndarray, members: ndarray) -> None:
    for row, token in enumerate(members):
        copy_row(tile, row, x, token)


@routine
def _scatter(x: ndarray, tile: ndarray, members: ndarray) -> None:
    for row, token in enumerate(members):
        copy_row(x, token, tile, row)


@kernel
def forward(
    out: ndarray,
    x: ndarray,
    memory: ndarray,
    program: ndarray,
    weights: ndarray,
    packing: Packing,
    work: Workspace,
) -> None:
    """Advance `memory`, [rows, width], in place, and fill in the memory tokens of `x`."""
    rows, width = memory.shape
    first = 0
    while first < len(packing.places):
        stop = _tile_edge(packing, first, 1, rows, work.values.shape[1]) + 1
        bounds = packing.view_bounds[first : stop + 1]
        members = packing.members[bounds[0] : bounds[-1]]
        memories = range(first, stop if packing.remembers else first)
        for view in memories:
            copy_row(x, view, memory, packing.places[view] % rows)
        _gather(work.values[0], x, members)
        _forward(program, weights, bounds, work)
        _scatter(out, work.values[-1, :, :width], members)
        for view in memories:
            copy_row(memory, packing.places[view] % rows, out, view)
        first = stop


@kernel
def backward(
    d_x: ndarray,
    d_weights: ndarray,
    d_memory: ndarray,
    d_out: ndarray,
    x: ndarray,
    program: ndarray,
    weights: ndarray,
    transposed: ndarray,
    packing: Packing,
    work: Workspace,
) -> None:
    """Carry `d_memory` back in place. `transposed` comes as a copy of `weights`."""
    for step in program:
        if step.operator == LINEAR:
            matrix = reshaped(weights[step.offset :], step.inputs, step.outputs, step.outputs)
            transpose(
                reshaped(transposed[step.offset :], step.outputs, step.inputs, step.inputs), matrix
            )
    rows, width = d_memory.shape
    stop = len(packing.places)
    while stop > 0:
        first = _tile_edge(packing, stop - 1, -1, rows, work.values.shape[1])
        bounds = packing.view_bounds[first : stop + 1]
        members = packing.members[bounds[0] : bounds[-1]]
        _gather(work.values[0], x, members)
        _forward(program, weights, bounds, work)
        _gather(work.gradients[-1], d_out, members)
        memories = range(first, stop if packing.remembers else first)
        for view in memories:
            token = packing.view_bounds[view] - bounds[0]
            add_row(work.gradients[-1], token, d_memory, packing.places[view] % rows)
        _backward(d_weights, program, transposed, bounds, work)
        _scatter(d_x, work.gradients[0, :, :width], members)
        for view in memories:
            copy_row(d_memory, packing.places[view] % rows, d_x, view)
        stop = first
