"""The matrix product behind every linear layer and attention, forward and backward.

A BLAS call costs more than the arithmetic at our sizes, so small tiles are kept in registers here.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from unsr_plugin.models.kernels import routine, simd
from unsr_plugin.models.kernels.simd import LANES, Matrix

MAX_HEIGHT = 8 if simd.AVX512 else 6  # two vectors for each row of a tile must fit the registers


def _emit_tile(builder: Any, matrices: list[Matrix], rows: list, columns: list, mask: Any) -> None:
    out, a, b, *addends = matrices
    sums = [[cgutils.alloca_once(builder, simd.FLOATS) for _ in columns] for _ in rows]
    for line in sums:
        for cell in line:
            builder.store(simd.constant(0.0), cell)
    with cgutils.for_range(builder, a.columns) as loop:
        right = [b.load(loop.index, column, mask) for column in columns]
        for row, line in zip(rows, sums):
            left = simd.broadcast(builder, a.scalar(row, loop.index))
            for cell, factor in zip(line, right):
                builder.store(simd.multiply_add(builder, left, factor, builder.load(cell)), cell)
    for row, line in zip(rows, sums):
        for column, cell in zip(columns, line):
            value = builder.load(cell)
            for addend in addends:
                value = builder.fadd(value, addend.load(row, column, mask))
            out.store(row, column, value, mask)


@intrinsic
def _strip(_: Any, operands: Any, top: Any, height: Any) -> Any:
    """Compute `height` rows of the product, with code unrolled for each possible height."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[0])
        matrices = [Matrix(context, builder, *pair) for pair in zip(operands, values)]
        index, width = args[1].type, matrices[0].columns
        paired = builder.and_(width, index(-2 * LANES))
        done = builder.append_basic_block()
        cases = builder.switch(args[2], done)
        for n_rows in range(1, MAX_HEIGHT + 1):
            builder.position_at_end(builder.append_basic_block())
            cases.add_case(n_rows, builder.block)
            rows = [builder.add(args[1], index(row)) for row in range(n_rows)]
            with cgutils.for_range_slice(builder, index(0), paired, index(2 * LANES)) as (left, _):
                _emit_tile(builder, matrices, rows, [left, builder.add(left, index(LANES))], None)
            with cgutils.for_range_slice(builder, paired, width, index(LANES)) as (left, _):
                mask = simd.first_lanes(builder, builder.sub(width, left))
                _emit_tile(builder, matrices, rows, [left], mask)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(operands, types.intp, types.intp), emit


@routine
def product(*operands: np.ndarray) -> None:
    """`product(out, a, b)` sets out = a @ b, and `product(out, a, b, c)` out = a @ b + c.

    Only `a` may have any strides, such as a transpose's. `c` may be `out`.
    """
    top, left = 0, len(operands[0])
    while left:
        # Two middling strips are faster than a full one and a sliver.
        height = MAX_HEIGHT if left >= 2 * MAX_HEIGHT else left if left <= MAX_HEIGHT else left // 2
        _strip(operands, top, height)
        top, left = top + height, left - height


@intrinsic
def _transpose_square(_: Any, out: Any, x: Any, top: Any, left: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, source = (
            Matrix(context, builder, out, args[0]),
            Matrix(context, builder, x, args[1]),
        )
        top, left, index, half = args[2], args[3], args[2].type, LANES // 2

        def line(first: Any, offset: int, count: Any) -> Any:  # past the edge: the last line again
            wanted, last = builder.add(first, index(offset)), builder.sub(count, index(1))
            return builder.select(builder.icmp_signed("<", wanted, last), wanted, last)

        mask = simd.first_lanes(builder, builder.sub(source.columns, left))
        lines = [source.load(line(top, i, source.rows), left, mask) for i in range(LANES)]
        zips = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]
        for _ in range(LANES.bit_length() - 1):  # log2(LANES) perfect shuffles make a transpose
            lines = [
                builder.shuffle_vector(lines[i], lines[i + half], ir.Constant(simd.INTS, order))
                for i in range(half)
                for order in zips
            ]
        mask = simd.first_lanes(builder, builder.sub(source.rows, top))
        for i in reversed(range(LANES)):  # the true last line is written last
            target.store(line(left, i, source.columns), top, lines[i], mask)

    return types.void(out, x, types.intp, types.intp), emit


@routine
def transpose(out: np.ndarray, x: np.ndarray) -> None:
    for top in range(0, x.shape[0], LANES):
        for left in range(0, x.shape[1], LANES):
            _transpose_square(out, x, top, left)
