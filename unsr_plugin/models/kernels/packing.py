"""Finds the visible tokens of a batch, and the linear layers that differ from slot to slot.

A *view* is one living agent at one step; views are numbered in order of time. Tokens are stored
slot by slot: every view's memory, every view's self, then each entity slot's visible tokens.
"""

from __future__ import annotations

from typing import NamedTuple

from numpy import ndarray

from unsr_plugin.models.kernels import kernel, routine
from unsr_plugin.models.kernels.matmul import product
from unsr_plugin.models.kernels.simd import LANES, fma, load, splat, store, total


class Packing(NamedTuple):
    places: ndarray  # [views]: the position in the flattened [time, batch, agents]
    view_bounds: ndarray  # [views + 1]: each view's stretch of `members`
    members: ndarray  # [tokens]: token numbers, view by view
    slot_bounds: ndarray  # [slots + 1]: each slot's stretch of token numbers
    owners: ndarray  # [tokens]: the view of each token
    remembers: bool  # False: `members` and `slot_bounds` leave the memory tokens out


@kernel
def find_visible(
    visible: ndarray, counts: ndarray, obs: ndarray, places: ndarray, spans: ndarray, mask: bool
) -> None:
    """Fill `visible`, [views, entities], and count by entity. `spans` has their obs columns."""
    _, batch, agents, _ = obs.shape
    for view, place in enumerate(places):
        row = obs[place // (batch * agents), place // agents % batch, place % agents]
        for entity in range(len(spans)):
            seen = not mask
            for column in range(spans[entity, 0], spans[entity, 1]):
                if row[column] != 0:
                    seen = True
                    break
            visible[view, entity] = seen
            counts[entity] += seen


@kernel
def pack(
    features: ndarray,
    packing: Packing,
    cursors: ndarray,
    obs: ndarray,
    visible: ndarray,
    spans: ndarray,
) -> None:
    """Number the tokens, and gather the entities' `features`. `cursors` starts as slot bounds."""
    _, batch, agents, _ = obs.shape
    first_entity, count = cursors[2], 0
    for view, place in enumerate(packing.places):
        row = obs[place // (batch * agents), place // agents % batch, place % agents]
        packing.view_bounds[view] = count
        for slot in range(len(spans) + 2):
            if slot >= 2 and not visible[view, slot - 2]:
                continue
            token = cursors[slot]
            packing.members[count], packing.owners[token] = token, view
            cursors[slot], count = token + 1, count + 1
            if slot >= 2:
                start, stop = spans[slot - 2]
                for column in range(stop - start):
                    features[token - first_entity, column] = row[start + column]
    packing.view_bounds[-1] = count


@routine
def copy_row(out: ndarray, out_row: int, x: ndarray, row: int) -> None:
    for c in range(0, x.shape[1], LANES):
        store(out, out_row, c, load(x, row, c))


@routine
def add_row(out: ndarray, out_row: int, x: ndarray, row: int) -> None:
    for c in range(0, x.shape[1], LANES):
        store(out, out_row, c, load(out, out_row, c) + load(x, row, c))


@kernel
def sum_rows(out: ndarray, counts: ndarray, x: ndarray, owners: ndarray) -> None:
    for token, view in enumerate(owners):
        add_row(out, view, x, token)
        counts[view] += 1


@kernel
def match(out: ndarray, x: ndarray, vectors: ndarray, owners: ndarray, bounds: ndarray) -> None:
    """out[view, slot] = its token . its view's vector, for the slots whose `bounds` are given."""
    for slot in range(len(bounds) - 1):
        for token in range(bounds[slot] - bounds[0], bounds[slot + 1] - bounds[0]):
            view, sums = owners[token], splat(0)
            for c in range(0, x.shape[1], LANES):
                sums = fma(load(x, token, c), load(vectors, view, c), sums)
            out[view, slot] = total(sums)


@kernel
def match_gradient(
    d_x: ndarray,
    d_vectors: ndarray,
    d_out: ndarray,
    x: ndarray,
    vectors: ndarray,
    owners: ndarray,
    bounds: ndarray,
) -> None:
    for slot in range(len(bounds) - 1):
        for token in range(bounds[slot] - bounds[0], bounds[slot + 1] - bounds[0]):
            view = owners[token]
            slope = splat(d_out[view, slot])
            for c in range(0, x.shape[1], LANES):
                store(d_x, token, c, slope * load(vectors, view, c))
                store(d_vectors, view, c, fma(slope, load(x, token, c), load(d_vectors, view, c)))


@kernel
def flat_linear(
    out: ndarray, x: ndarray, weights: ndarray, packing: Packing, spare: ndarray
) -> None:
    """Add flatten(x) @ weights to each view's row of `out`, skipping the unseen slots' zeros."""
    width, bounds = x.shape[1], packing.slot_bounds
    for slot in range(len(bounds) - 1):
        for a in range(bounds[slot], bounds[slot + 1], len(spare)):
            b = min(a + len(spare), bounds[slot + 1])
            product(spare[: b - a, :], x[a:b, :], weights[slot * width : (slot + 1) * width, :])
            for token in range(a, b):
                add_row(out, packing.owners[token], spare, token - a)


@kernel
def flat_linear_gradient(
    d_x: ndarray,
    d_weights: ndarray,
    d_out: ndarray,
    x: ndarray,
    weights: ndarray,
    packing: Packing,
    spare: ndarray,
) -> None:
    """Here the weights and their gradient are torch's way round: [outputs, slots * width]."""
    width, bounds = x.shape[1], packing.slot_bounds
    for slot in range(len(bounds) - 1):
        columns = slice(slot * width, (slot + 1) * width)
        for a in range(bounds[slot], bounds[slot + 1], len(spare)):
            b = min(a + len(spare), bounds[slot + 1])
            for token in range(a, b):
                copy_row(spare, token - a, d_out, packing.owners[token])
            product(d_x[a:b, :], spare[: b - a, :], weights[:, columns])
            product(d_weights[:, columns], spare[: b - a, :].T, x[a:b, :], d_weights[:, columns])
