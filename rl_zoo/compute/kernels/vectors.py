"""Matrix products and row operations for the convolutions, written out as LLVM vector instructions.

The convolutions' products are so thin that BLAS would spend as long on packing the operands as on multiplying them.

Nothing here checks bounds or handles a remainder. A row that is added or copied must have a multiple of 16 elements,
and a row of a product a multiple of 32.

A numba `intrinsic` runs while its caller is being compiled. It is given the *types* of the arguments, and returns a
signature and a function that emits the instructions. In that function an `ir.Value` stands for a value at run time, a
Python loop is unrolled, and only the loops of `cgutils` are loops in the machine code.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from rl_zoo.compute.kernels.compiling import kernel_part

Emitter = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], None]

FLOATS_PER_CACHE_LINE = 16

# A product is computed in tiles, whose sums stay in the vector registers with a few registers left for the operands.
_TILE_HEIGHT = 6
_CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
if "+avx512f" in _CPU_FEATURES:
    _WIDE_TILE_WIDTH = 64  # The sums take 24 of the 32 registers, which hold 16 floats each.
    _NARROW_TILE_WIDTH = 32  # For the columns that wide tiles leave over.
else:
    _WIDE_TILE_WIDTH = 16  # The sums take 12 of AVX2's 16 registers, which hold 8 floats each.
    _NARROW_TILE_WIDTH = 16

# While a tile reads its columns of the right operand, it prefetches those that lie this many floats further on.
_PREFETCH_DISTANCE = 64

_FLOAT = ir.FloatType()
_INT32 = ir.IntType(32)


@kernel_part
def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, accumulate: bool | np.bool_) -> None:
    """Computes `out = left @ right`, or `out += left @ right` if `accumulate` is set.

    `out` is (m, n) and `right` is (k, n), both with contiguous rows. `left` is (m, k) with any strides, so it may be
    a transposed view. It may also have more than m rows, of which the first m are used.
    """
    n_rows, n_columns = out.shape
    wide_columns = n_columns // _WIDE_TILE_WIDTH * _WIDE_TILE_WIDTH
    for column in range(0, wide_columns, _WIDE_TILE_WIDTH):
        for row in range(0, n_rows, _TILE_HEIGHT):
            _multiply_wide_tile(out, left, right, row, column, accumulate)
    for column in range(wide_columns, n_columns, _NARROW_TILE_WIDTH):
        for row in range(0, n_rows, _TILE_HEIGHT):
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


class _Matrix:
    """Emits the instructions that read and write a two-dimensional array, as vectors of neighbours in a row."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, value: ir.Value) -> None:
        array = context.make_array(array_type)(context, builder, value)
        self._builder = builder
        self._data = array.data
        self._element_type = context.get_data_type(array_type.dtype)
        self.n_rows, self.n_columns = cgutils.unpack_tuple(builder, array.shape)
        self._row_stride, self._column_stride = cgutils.unpack_tuple(builder, array.strides)  # In bytes.

    def load(self, row: ir.Value, column: ir.Value, length: int) -> ir.Value:
        """Reads `matrix[row, column : column + length]` as floats. Bytes are pixels, and are scaled to [0, 1]."""
        builder = self._builder
        # Without `align=1`, LLVM would take the address to be a multiple of the whole vector's size.
        values = builder.load(self._pointer(row, column, length), align=1)
        if self._element_type == _FLOAT:
            return values
        float_vector = ir.VectorType(_FLOAT, length)
        scale = ir.Constant(float_vector, [1 / 255] * length)
        return builder.fmul(builder.uitofp(values, float_vector), scale)

    def store(self, row: ir.Value, column: ir.Value, values: ir.Value) -> None:
        """Writes a vector of floats to `matrix[row, column:]`."""
        self._builder.store(values, self._pointer(row, column, values.type.count), align=1)

    def prefetch(self, row: ir.Value, column: ir.Value) -> None:
        """Asks for an element to be brought into the second-level cache. It may lie outside the array."""
        builder = self._builder
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = builder.bitcast(self._pointer(row, column, 1), cgutils.voidptr_t)
        for_reading = _INT32(0)
        second_level = _INT32(2)
        data_cache = _INT32(1)
        builder.call(function, [address, for_reading, second_level, data_cache])

    def _pointer(self, row: ir.Value, column: ir.Value, length: int) -> ir.Value:
        """Returns the address of `matrix[row, column]`, as a pointer to a vector of `length` elements."""
        builder = self._builder
        byte_offset = builder.add(builder.mul(row, self._row_stride), builder.mul(column, self._column_stride))
        address = builder.gep(builder.bitcast(self._data, cgutils.voidptr_t), [byte_offset])
        return builder.bitcast(address, ir.VectorType(self._element_type, length).as_pointer())


def _row_emitter(accumulate: bool) -> Emitter:
    """Returns the emitter of `add_row` or of `copy_row`, which go through a row 16 elements at a time."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        target_type, _, source_type, _ = signature.args
        target_value, target_row, source_value, source_row = arguments
        target = _Matrix(context, builder, target_type, target_value)
        source = _Matrix(context, builder, source_type, source_value)
        start = cgutils.intp_t(0)
        step = cgutils.intp_t(FLOATS_PER_CACHE_LINE)
        with cgutils.for_range_slice(builder, start, target.n_columns, step) as (column, _):
            values = source.load(source_row, column, FLOATS_PER_CACHE_LINE)
            if accumulate:
                values = builder.fadd(values, target.load(target_row, column, FLOATS_PER_CACHE_LINE))
            target.store(target_row, column, values)

    return emit


def _tile_multiplier(width: int) -> Callable[..., None]:
    """Returns an intrinsic that does `multiply`'s work for the tile whose corner is `out[first_row, column]`.

    With `columns = slice(column, column + width)`, it computes for each of the tile's rows:

        total = out[row, columns] if accumulate else 0
        for k in range(left.shape[1]):
            total += left[row, k] * right[k, columns]
        out[row, columns] = total

    The loop over k is the outer one, so that each vector of `right` is loaded once for all the rows.
    """

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        out, left, right = (_Matrix(context, builder, signature.args[i], arguments[i]) for i in range(3))
        first_row, column, accumulate = arguments[3:]
        rows = _tile_rows(builder, first_row, out.n_rows)

        # A variable on the stack for each row's total, which LLVM moves into registers.
        zeros = ir.Constant(ir.VectorType(_FLOAT, width), None)
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in rows]
        with builder.if_then(accumulate):
            for row, total in zip(rows, totals, strict=True):
                builder.store(out.load(row, column, width), total)

        with cgutils.for_range(builder, left.n_columns) as loop:
            k = loop.index
            right_vector = right.load(k, column, width)
            right.prefetch(k, builder.add(column, cgutils.intp_t(_PREFETCH_DISTANCE)))
            for row, total in zip(rows, totals, strict=True):
                left_vector = _broadcast(builder, left.load(row, k, 1), width)
                # "contract" lets LLVM fuse the multiplication and the addition into one instruction.
                product = builder.fmul(left_vector, right_vector, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)

        for row, total in zip(rows, totals, strict=True):
            out.store(row, column, builder.load(total))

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


def _tile_rows(builder: ir.IRBuilder, first_row: ir.Value, n_rows: ir.Value) -> list[ir.Value]:
    """Emits `min(first_row + i, n_rows - 1)` for each row i of a tile.

    A tile that overhangs the matrix thus computes the last row several times, and needs no code of its own. That is
    right when accumulating too, because a tile reads all its rows before it writes any.
    """
    last_row = builder.sub(n_rows, cgutils.intp_t(1))
    rows = []
    for index in range(_TILE_HEIGHT):
        row = builder.add(first_row, cgutils.intp_t(index))
        rows.append(builder.select(builder.icmp_signed("<", row, last_row), row, last_row))
    return rows


def _broadcast(builder: ir.IRBuilder, vector: ir.Value, length: int) -> ir.Value:
    """Emits a vector of `length` copies of the first element of `vector`."""
    zero_indices = ir.Constant(ir.VectorType(_INT32, length), None)
    return builder.shuffle_vector(vector, vector, zero_indices)


_multiply_wide_tile = _tile_multiplier(_WIDE_TILE_WIDTH)
_multiply_narrow_tile = _tile_multiplier(_NARROW_TILE_WIDTH)
