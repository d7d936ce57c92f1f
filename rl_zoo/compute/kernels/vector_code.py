"""Helpers for numba intrinsics that compute on vectors of floats, written out as LLVM instructions.

An `intrinsic` runs while its caller is being compiled. It is given the *types* of the arguments, and returns a
signature and a function that emits the instructions. In that function an `ir.Value` stands for a value at run time, a
Python loop is unrolled, and only the loops of `cgutils` are loops in the machine code.
"""

from collections.abc import Callable, Sequence
from typing import SupportsFloat

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Signature

from rl_zoo.compute.kernels.scalars import TANH_DENOMINATOR, TANH_IS_ONE, TANH_NUMERATOR

Emitter = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], None]

FLOATS_PER_CACHE_LINE = 16
HAS_AVX512 = "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
# A product is computed in tiles of this many rows, whose sums stay in the vector registers.
TILE_HEIGHT = 6

_FLOAT = ir.FloatType()
_INT32 = ir.IntType(32)


class Matrix:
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

    def store_within_row(self, row: ir.Value, column: ir.Value, values: ir.Value) -> None:
        """Does what `store` does, but leaves out the values that would lie beyond the end of the row."""
        builder = self._builder
        length = values.type.count
        lanes = ir.Constant(ir.VectorType(_INT32, length), list(range(length)))
        room = builder.trunc(builder.sub(self.n_columns, column), _INT32)
        fits = builder.icmp_signed("<", lanes, splat(builder, room, length))
        pointer = self._pointer(row, column, length)
        function_type = ir.FunctionType(ir.VoidType(), [values.type, pointer.type, _INT32, fits.type])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.masked.store.v{length}f32.p0")
        alignment = _INT32(1)
        builder.call(function, [values, pointer, alignment, fits])

    def prefetch(self, row: ir.Value, column: ir.Value, cache_level: int) -> None:
        """Asks for an element to be brought into the cache of level 1 or 2. It may lie outside the array."""
        builder = self._builder
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = builder.bitcast(self._pointer(row, column, 1), cgutils.voidptr_t)
        for_reading = _INT32(0)
        locality = _INT32(4 - cache_level)  # LLVM counts from the other end.
        data_cache = _INT32(1)
        builder.call(function, [address, for_reading, locality, data_cache])

    def _pointer(self, row: ir.Value, column: ir.Value, length: int) -> ir.Value:
        """Returns the address of `matrix[row, column]`, as a pointer to a vector of `length` elements."""
        builder = self._builder
        byte_offset = builder.add(builder.mul(row, self._row_stride), builder.mul(column, self._column_stride))
        address = builder.gep(builder.bitcast(self._data, cgutils.voidptr_t), [byte_offset])
        return builder.bitcast(address, ir.VectorType(self._element_type, length).as_pointer())


class Indices:
    """Emits the instructions that read a contiguous array of `intp`."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, value: ir.Value) -> None:
        assert array_type == types.intp[::1]
        array = context.make_array(array_type)(context, builder, value)
        self._builder = builder
        self._data = array.data
        self.count = array.nitems

    def load(self, position: ir.Value) -> ir.Value:
        return self._builder.load(self._builder.gep(self._data, [position]))


def tile_sums(
    builder: ir.IRBuilder,
    initial_sums: Sequence[ir.Value],
    left: Matrix,
    rows: Sequence[ir.Value],
    right: Matrix,
    column: ir.Value,
    prefetch: Callable[[ir.Value], None] | None = None,
    terms: Indices | None = None,
) -> list[ir.Value]:
    """Emits the heart of a matrix product. Returns a vector for each of the `rows`, as wide as its initial sum:

        total = initial_sum
        for k in range(left.shape[1]):
            total += left[row, k] * right[k, column : column + width]

    The loop over k is the outer one, so that each vector of `right` is loaded once for all the rows.
    `prefetch` is given k, and emits a request for memory that will be needed later. With `terms`, k takes only
    those values.
    """
    width = initial_sums[0].type.count
    # A variable on the stack for each row's total, which LLVM moves into registers.
    totals = [cgutils.alloca_once_value(builder, initial_sum) for initial_sum in initial_sums]
    with cgutils.for_range(builder, terms.count if terms else left.n_columns) as loop:
        k = terms.load(loop.index) if terms else loop.index
        right_vector = right.load(k, column, width)
        if prefetch:
            prefetch(k)
        for row, total in zip(rows, totals, strict=True):
            left_vector = broadcast(builder, left.load(row, k, 1), width)
            # "contract" lets LLVM fuse the multiplication and the addition into one instruction.
            product = builder.fmul(left_vector, right_vector, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    return [builder.load(total) for total in totals]


def tile_rows(
    builder: ir.IRBuilder, first_row: ir.Value, n_rows: ir.Value, height: int = TILE_HEIGHT
) -> list[ir.Value]:
    """Emits `min(first_row + i, n_rows - 1)` for each row i of a tile.

    A tile that overhangs the matrix thus computes the last row several times, and needs no code of its own. That is
    right when accumulating too, because a tile reads all its rows before it writes any.
    """
    last_row = builder.sub(n_rows, cgutils.intp_t(1))
    rows = []
    for index in range(height):
        row = builder.add(first_row, cgutils.intp_t(index))
        rows.append(builder.select(builder.icmp_signed("<", row, last_row), row, last_row))
    return rows


def vector_tanh(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emits what `scalars.tanh` computes, for each element of a vector."""

    def constant(value: SupportsFloat) -> ir.Value:
        return ir.Constant(x.type, [float(value)] * x.type.count)

    for comparison, limit in ((">", constant(TANH_IS_ONE)), ("<", constant(-TANH_IS_ONE))):
        x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
    u = builder.fmul(x, x)

    def polynomial(coefficients: Sequence[SupportsFloat]) -> ir.Value:
        total = constant(coefficients[-1])
        for coefficient in reversed([1.0, *coefficients[:-1]]):
            total = builder.fadd(builder.fmul(total, u, flags=["contract"]), constant(coefficient), flags=["contract"])
        return total

    return builder.fdiv(builder.fmul(x, polynomial(TANH_NUMERATOR)), polynomial(TANH_DENOMINATOR))


def broadcast(builder: ir.IRBuilder, vector: ir.Value, length: int) -> ir.Value:
    """Emits a vector of `length` copies of the first element of `vector`."""
    zero_indices = ir.Constant(ir.VectorType(_INT32, length), None)
    return builder.shuffle_vector(vector, vector, zero_indices)


def splat(builder: ir.IRBuilder, scalar: ir.Value, length: int) -> ir.Value:
    """Emits a vector of `length` copies of `scalar`."""
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT32(0))
    return broadcast(builder, vector, length)


def zeros(length: int) -> ir.Value:
    """A constant vector of floats."""
    return ir.Constant(ir.VectorType(_FLOAT, length), None)
