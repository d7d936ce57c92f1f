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
def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, accumulate: bool | np.bool_) -> None:
    """Computes `out = left @ right`, or `out += left @ right` if `accumulate` is set.

    `out` is (m, n) and `right` is (k, n), both with contiguous rows. `left` is (m, k) with any strides, so it may be
    a transposed view. It may also have more than m rows, of which the first m are used.
    """
    n_rows, n_columns = out.shape
    wide_columns = n_columns // _WIDE_TILE_WIDTH * _WIDE_TILE_WIDTH
    for column in range(0, wide_columns, _WIDE_TILE_WIDTH):
        for row in range(0, n_rows, TILE_HEIGHT):
            _multiply_wide_tile(out, left, right, row, column, accumulate)
    for column in range(wide_columns, n_columns, _NARROW_TILE_WIDTH):
        for row in range(0, n_rows, TILE_HEIGHT):
            _multiply_narrow_tile(out, left, right, row, column, accumulate)


@intrinsic
def add_row(
    _: TypingContext, target: types.Array, target_row: types.Integer, source: types.Array, source_row: types.Integer
) -> tuple[Signature, Emitter]:
    """Computes `target[target_row] += source[source_row]`."""
    return types.void(target, types.intp, source, types.intp), _row_emitter(accumulate=True)


@intrinsic
def copy_row(
    _: TypingContext, target: types.Array, target_row: types.Integer, source: types.Array, source_row: types.Integer
) -> tuple[Signature, Emitter]:
    """Computes `target[target_row] = source[source_row]`. A `source` of bytes is pixels, and is scaled to [0, 1]."""
    return types.void(target, types.intp, source, types.intp), _row_emitter(accumulate=False)


def _row_emitter(accumulate: bool) -> Emitter:
    """Returns the emitter of `add_row` or of `copy_row`, which go through a row 16 elements at a time."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        target_type, _, source_type, _ = signature.args
        target_value, target_row, source_value, source_row = arguments
        target = Matrix(context, builder, target_type, target_value)
        source = Matrix(context, builder, source_type, source_value)
        start = cgutils.intp_t(0)
        step = cgutils.intp_t(FLOATS_PER_CACHE_LINE)
        with cgutils.for_range_slice(builder, start, target.n_columns, step) as (column, _):
            values = source.load(source_row, column, FLOATS_PER_CACHE_LINE)
            if accumulate:
                values = builder.fadd(values, target.load(target_row, column, FLOATS_PER_CACHE_LINE))
            target.store(target_row, column, values)

    return emit


def _tile_multiplier(width: int) -> Callable[..., None]:
    """Returns an intrinsic that does `multiply`'s work for the tile whose corner is `out[first_row, column]`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        out, left, right = (Matrix(context, builder, signature.args[i], arguments[i]) for i in range(3))
        first_row, column, accumulate = arguments[3:]
        rows = tile_rows(builder, first_row, out.n_rows)

        initial_sums = [cgutils.alloca_once_value(builder, zeros(width)) for _ in rows]
        with builder.if_then(accumulate):
            for row, initial_sum in zip(rows, initial_sums, strict=True):
                builder.store(out.load(row, column, width), initial_sum)
        starts = [builder.load(initial_sum) for initial_sum in initial_sums]

        def prefetch(k: ir.Value) -> None:
            right.prefetch(k, builder.add(column, cgutils.intp_t(_PREFETCH_DISTANCE)), cache_level=2)

        totals = tile_sums(builder, starts, left, rows, right, column, prefetch)
        for row, total in zip(rows, totals, strict=True):
            out.store(row, column, total)

    @intrinsic
    def multiply_tile(
        _: TypingContext,
        out: types.Array,
        left: types.Array,
        right: types.Array,
        first_row: types.Integer,
        column: types.Integer,
        accumulate: types.Boolean,
    ) -> tuple[Signature, Emitter]:
        return types.void(out, left, right, types.intp, types.intp, types.boolean), emit

    return multiply_tile


_multiply_wide_tile = _tile_multiplier(_WIDE_TILE_WIDTH)
_multiply_narrow_tile = _tile_multiplier(_NARROW_TILE_WIDTH)
