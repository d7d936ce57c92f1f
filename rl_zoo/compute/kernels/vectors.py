"""Matrix products and row operations for the convolutions, written out as LLVM vector instructions.

The convolutions' products are so thin that BLAS would spend as long on packing the operands as on multiplying them.

Nothing here checks bounds or handles a remainder. A row that is added or copied must have a multiple of 16 elements,
and a row of a product a multiple of 32.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.vector_code import (
    FLOATS_PER_CACHE_LINE,
    HAS_AVX512,
    TILE_HEIGHT,
    Emitter,
    Indices,
    Matrix,
    tile_rows,
    tile_sums,
    zeros,
)

if HAS_AVX512:
    _WIDE_TILE_WIDTH = 64  # The sums take 24 of the 32 registers, which hold 16 floats each.
    _NARROW_TILE_WIDTH = 32  # For the columns that wide tiles leave over.
else:
    _WIDE_TILE_WIDTH = 16  # The sums take 12 of AVX2's 16 registers, which hold 8 floats each.
    _NARROW_TILE_WIDTH = 16

# While a tile reads its columns of the right operand, it prefetches those that lie this many floats further on.
_PREFETCH_DISTANCE = 64


@kernel_part
def multiply(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    rows: np.ndarray,
    terms: np.ndarray,
    accumulate: bool | np.bool_,
) -> None:
    """Computes `out[rows] = left[rows][:, terms] @ right[terms]`, or adds that to `out[rows]` if `accumulate` is set.

    `rows` and `terms` are distinct indices, by which a caller can leave out the rows and columns of `left` that are
    zero. `out` and `right` have contiguous rows. `left` may have any strides, so it may be a transposed view.
    """
    n_columns = out.shape[1]
    wide_columns = n_columns // _WIDE_TILE_WIDTH * _WIDE_TILE_WIDTH
    for column in range(0, wide_columns, _WIDE_TILE_WIDTH):
        for first in range(0, len(rows), TILE_HEIGHT):
            _multiply_wide_tile(out, left, right, rows, terms, first, column, accumulate)
    for column in range(wide_columns, n_columns, _NARROW_TILE_WIDTH):
        for first in range(0, len(rows), TILE_HEIGHT):
            _multiply_narrow_tile(out, left, right, rows, terms, first, column, accumulate)


@kernel_part
def nonzero_columns(matrix: np.ndarray, magnitudes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Lists the columns of `matrix` that are not zero throughout, at the start of `indices`, and returns that part.

    `magnitudes` is room for one row of `matrix`, as a matrix.
    """
    magnitudes.fill(0)
    for row in range(len(matrix)):
        _add_magnitudes(magnitudes, 0, matrix, row)
    count = 0
    for column in range(matrix.shape[1]):
        indices[count] = column
        count += magnitudes[0, column] != 0  # A NaN counts, so that it reaches the result.
    return indices[:count]


@intrinsic
def add_row(
    _: TypingContext, target: types.Array, target_row: types.Integer, source: types.Array, source_row: types.Integer
) -> tuple[Signature, Emitter]:
    """Computes `target[target_row] += source[source_row]`."""
    return types.void(target, types.intp, source, types.intp), _row_emitter(ir.IRBuilder.fadd)


@intrinsic
def copy_row(
    _: TypingContext, target: types.Array, target_row: types.Integer, source: types.Array, source_row: types.Integer
) -> tuple[Signature, Emitter]:
    """Computes `target[target_row] = source[source_row]`. A `source` of bytes is pixels, and is scaled to [0, 1]."""
    return types.void(target, types.intp, source, types.intp), _row_emitter(None)


@intrinsic
def _add_magnitudes(
    _: TypingContext, target: types.Array, target_row: types.Integer, source: types.Array, source_row: types.Integer
) -> tuple[Signature, Emitter]:
    """Computes `target[target_row] += abs(source[source_row])`."""

    def add_magnitudes(builder: ir.IRBuilder, totals: ir.Value, values: ir.Value) -> ir.Value:
        function_type = ir.FunctionType(values.type, [values.type])
        absolute = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fabs.v{values.type.count}f32")
        return builder.fadd(totals, builder.call(absolute, [values]))

    return types.void(target, types.intp, source, types.intp), _row_emitter(add_magnitudes)


def _row_emitter(combine: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value] | None) -> Emitter:
    """Returns an emitter that goes through a row of the source 16 elements at a time, and writes them to the target.

    `combine` is given the target's elements and the source's, and emits what is written in their place.
    """

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        target_type, _, source_type, _ = signature.args
        target_value, target_row, source_value, source_row = arguments
        target = Matrix(context, builder, target_type, target_value)
        source = Matrix(context, builder, source_type, source_value)
        start = cgutils.intp_t(0)
        step = cgutils.intp_t(FLOATS_PER_CACHE_LINE)
        with cgutils.for_range_slice(builder, start, source.n_columns, step) as (column, _):
            values = source.load(source_row, column, FLOATS_PER_CACHE_LINE)
            if combine:
                values = combine(builder, target.load(target_row, column, FLOATS_PER_CACHE_LINE), values)
            target.store(target_row, column, values)

    return emit


def _tile_multiplier(width: int) -> Callable[..., None]:
    """Returns an intrinsic that does `multiply`'s work for the tile whose corner is `out[rows[first], column]`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        out, left, right = (Matrix(context, builder, signature.args[i], arguments[i]) for i in range(3))
        all_rows, terms = (Indices(context, builder, signature.args[i], arguments[i]) for i in (3, 4))
        first, column, accumulate = arguments[5:]
        rows = [all_rows.load(position) for position in tile_rows(builder, first, all_rows.count)]

        initial_sums = [cgutils.alloca_once_value(builder, zeros(width)) for _ in rows]
        with builder.if_then(accumulate):
            for row, initial_sum in zip(rows, initial_sums, strict=True):
                builder.store(out.load(row, column, width), initial_sum)
        starts = [builder.load(initial_sum) for initial_sum in initial_sums]

        def prefetch(k: ir.Value) -> None:
            right.prefetch(k, builder.add(column, cgutils.intp_t(_PREFETCH_DISTANCE)), cache_level=2)

        totals = tile_sums(builder, starts, left, rows, right, column, prefetch, terms)
        for row, total in zip(rows, totals, strict=True):
            out.store(row, column, total)

    @intrinsic
    def multiply_tile(
        _: TypingContext,
        out: types.Array,
        left: types.Array,
        right: types.Array,
        rows: types.Array,
        terms: types.Array,
        first: types.Integer,
        column: types.Integer,
        accumulate: types.Boolean,
    ) -> tuple[Signature, Emitter]:
        return types.void(out, left, right, rows, terms, types.intp, types.intp, types.boolean), emit

    return multiply_tile


_multiply_wide_tile = _tile_multiplier(_WIDE_TILE_WIDTH)
_multiply_narrow_tile = _tile_multiplier(_NARROW_TILE_WIDTH)
