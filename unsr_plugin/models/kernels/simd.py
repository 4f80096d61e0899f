"""Explicit float32 vectors for Numba, whose own loops stay scalar at our small widths.

LLVM lowers them on any CPU. Matrices that are read by vector must have contiguous rows.
"""

from __future__ import annotations

import math
import operator
from typing import Any, Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model
from numba.np.arrayobj import populate_array

AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
LANES = 16 if AVX512 else 8

FLOAT, INT32 = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)
_SUFFIX = f"v{LANES}f32"


class _Vector(types.Type):
    pass


vector = _Vector("float32_vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


# Pieces of LLVM code.


def call(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, args, fastmath=flags)


def constant(value: float) -> Any:
    return ir.Constant(FLOATS, [value] * LANES)


def broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(INTS, [0] * LANES))


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"fmuladd.{_SUFFIX}", FLOATS, a, b, c)


def first_lanes(builder: Any, count: Any) -> Any:
    limit = broadcast(builder, builder.trunc(count, INT32))
    return builder.icmp_signed("<", ir.Constant(INTS, list(range(LANES))), limit)


class Matrix:
    """A two-dimensional Numba array, as LLVM code addresses it."""

    def __init__(self, context: Any, builder: Any, numba_type: Any, value: Any) -> None:
        array = context.make_array(numba_type)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.rows, self.columns = cgutils.unpack_tuple(builder, array.shape)
        self.row_stride, self.column_stride = cgutils.unpack_tuple(builder, array.strides)

    def _pointer(self, row: Any, column: Any, column_stride: Any, target: Any) -> Any:
        b = self.builder
        offset = b.add(b.mul(row, self.row_stride), b.mul(column, column_stride))
        start = b.bitcast(self.data, ir.IntType(8).as_pointer())
        return b.bitcast(b.gep(start, [offset]), target.as_pointer())

    def scalar(self, row: Any, column: Any) -> Any:
        return self.builder.load(self._pointer(row, column, self.column_stride, FLOAT))

    def load(self, row: Any, column: Any, mask: Any = None) -> Any:
        pointer = self._pointer(row, column, column.type(4), FLOATS)
        if mask is None:
            return self.builder.load(pointer, align=4)
        name = f"masked.load.{_SUFFIX}.p0{_SUFFIX}"
        return call(self.builder, name, FLOATS, pointer, INT32(4), mask, constant(0.0))

    def store(self, row: Any, column: Any, value: Any, mask: Any = None) -> None:
        pointer = self._pointer(row, column, column.type(4), FLOATS)
        if mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            name = f"masked.store.{_SUFFIX}.p0{_SUFFIX}"
            call(self.builder, name, ir.VoidType(), value, pointer, INT32(4), mask)


# Functions that kernels call.


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The next values of a row; zeros past its end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = Matrix(context, builder, matrix, args[0])
        return source.load(
            args[1], args[2], first_lanes(builder, builder.sub(source.columns, args[2]))
        )

    return vector(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write the next values of a row, and nothing past its end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = Matrix(context, builder, matrix, args[0])
        mask = first_lanes(builder, builder.sub(target.columns, args[2]))
        target.store(args[1], args[2], args[3], mask)

    return types.void(matrix, types.intp, types.intp, vector), emit


@intrinsic
def reshaped(_: Any, array: Any, rows: Any, columns: Any, row_stride: Any) -> Any:
    """A matrix that starts where `array` does. With a stride of 0, one row stands for all."""
    matrix = types.Array(types.float32, 2, "A")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, size = context.make_array(matrix)(context, builder), args[1].type(4)
        data = context.make_array(array)(context, builder, args[0]).data
        strides = [builder.mul(args[3], size), size]
        populate_array(result, data, list(args[1:3]), strides, size, meminfo=None)
        return result._getvalue()

    return matrix(array, types.intp, types.intp, types.intp), emit


def _function(signature: Any, code: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return code(builder, *args)

    arities = [
        lambda _, a: (signature, emit),
        lambda _, a, b: (signature, emit),
        lambda _, a, b, c: (signature, emit),
    ]
    return intrinsic(arities[len(signature.args) - 1])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    """A NaN in `b` comes through, so that a diverged network cannot look healthy."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _exp(builder: Any, x: Any) -> Any:
    """For x <= 0, as 2^n exp(r) with |r| <= ln(2) / 2, to within float32 rounding."""
    x = _larger(builder, constant(-60.0), x)  # keeps later products clear of slow denormals
    # Adding this leaves n + 127, the exponent field of 2^n, in the lowest bits.
    rounder = constant(1.5 * 2**23 + 127)
    shifted = multiply_add(builder, x, constant(1 / math.log(2)), rounder)
    r = multiply_add(builder, builder.fsub(shifted, rounder), constant(-math.log(2)), x)
    series = constant(1 / math.factorial(7))
    for degree in reversed(range(7)):
        series = multiply_add(builder, series, r, constant(1 / math.factorial(degree)))
    power = builder.shl(builder.bitcast(shifted, INTS), ir.Constant(INTS, [23] * LANES))
    return builder.fmul(series, builder.bitcast(power, FLOATS))


def _total(builder: Any, x: Any) -> Any:
    name = f"vector.reduce.fadd.{_SUFFIX}"
    return call(builder, name, FLOAT, FLOAT(-0.0), x, flags=("reassoc",))


def _if_positive(builder: Any, test: Any, x: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, constant(0.0)), x, constant(0.0))


splat = _function(vector(types.float32), broadcast)
fma = _function(vector(vector, vector, vector), multiply_add)
larger = _function(vector(vector, vector), _larger)
exp = _function(vector(vector), _exp)
total = _function(types.float32(vector), _total)
if_positive = _function(vector(vector, vector), _if_positive)
keep_first = _function(
    vector(types.intp, vector),
    lambda builder, count, x: builder.select(first_lanes(builder, count), x, constant(0.0)),
)


def _define(symbol: Any, instruction: str) -> None:
    apply = _function(vector(vector, vector), getattr(ir.IRBuilder, instruction))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == vector else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
