"""The convolutions' arithmetic, in vector instructions.

A row's length must be a multiple of 16, and in a product's result of 32.
The products are so thin that BLAS would spend as long on packing the operands as on multiplying them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from rl_zoo.compute.kernels.compiling import kernel_part

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# A tile's sums have to fit the registers: 32 of 16 floats with AVX-512, and half as many, half as long, without.
_ROWS, _WIDE, _NARROW = (6, 64, 32) if "+avx512f" in _FEATURES else (6, 16, 16)
_CHUNK, _FLOAT = 16, ir.FloatType()


@kernel_part
def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, add: bool | np.bool_) -> None:
    """`out = left @ right`, or `+=`. `left` may have any strides."""
    wide = out.shape[1] // _WIDE * _WIDE
    for column in range(0, wide, _WIDE):
        for row in range(0, len(out), _ROWS):
            _wide_tile(out, left, right, row, column, add)
    for column in range(wide, out.shape[1], _NARROW):
        for row in range(0, len(out), _ROWS):
            _narrow_tile(out, left, right, row, column, add)


@intrinsic
def add_row(_: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    return types.void(target, types.intp, source, types.intp), _row_by_chunks(add=True)


@intrinsic
def copy_row(_: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    """From floats, or from pixels, which are scaled to [0, 1]."""
    return types.void(target, types.intp, source, types.intp), _row_by_chunks(add=False)


class _Matrix:
    """A two-dimensional array in the code being generated. `count` elements are read or written at a time."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self._builder, self._data, self._element = builder, array.data, context.get_data_type(kind.dtype)
        self.shape, self._strides = (cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides))

    def load(self, row: Any, column: Any, count: int) -> Any:
        values, floats = self._builder.load(self._at(row, column, count), align=1), ir.VectorType(_FLOAT, count)
        if self._element == _FLOAT:
            return values
        return self._builder.fmul(self._builder.uitofp(values, floats), floats([1 / 255] * count))

    def store(self, row: Any, column: Any, values: Any) -> None:
        self._builder.store(values, self._at(row, column, values.type.count), align=1)

    def prefetch(self, row: Any, column: Any) -> None:
        """Into the second-level cache. The address may lie outside the array."""
        builder, number = self._builder, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        address = builder.bitcast(self._at(row, column, 1), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(2), number(1)])

    def _at(self, row: Any, column: Any, count: int) -> Any:
        builder = self._builder
        offset = builder.add(builder.mul(row, self._strides[0]), builder.mul(column, self._strides[1]))
        address = builder.gep(builder.bitcast(self._data, cgutils.voidptr_t), [offset])
        return builder.bitcast(address, ir.VectorType(self._element, count).as_pointer())


def _unpack(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(signature.args, arguments, strict=True)
    return [_Matrix(context, builder, kind, value) if isinstance(kind, types.Array) else value for kind, value in pairs]


def _row_by_chunks(add: bool) -> Any:
    def generate(context: Any, builder: Any, *rest: Any) -> None:
        target, target_row, source, source_row = _unpack(context, builder, *rest)
        zero, step = cgutils.intp_t(0), cgutils.intp_t(_CHUNK)
        with cgutils.for_range_slice(builder, zero, target.shape[1], step) as (column, _):
            values = source.load(source_row, column, _CHUNK)
            if add:
                values = builder.fadd(values, target.load(target_row, column, _CHUNK))
            target.store(target_row, column, values)

    return generate


def _tile(width: int) -> Any:
    """`multiply` for `_ROWS` rows and `width` columns. Rows past the end repeat the last one."""
    zeros, first_lane = ir.VectorType(_FLOAT, width)(None), ir.VectorType(ir.IntType(32), width)(None)

    def generate(context: Any, builder: Any, *rest: Any) -> None:
        out, left, right, first, column, add = _unpack(context, builder, *rest)
        last = builder.sub(out.shape[0], first.type(1))
        rows = [builder.add(first, first.type(index)) for index in range(_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        sums = [(row, cgutils.alloca_once_value(builder, zeros)) for row in rows]
        with builder.if_then(add):
            for row, total in sums:
                builder.store(out.load(row, column, width), total)
        with cgutils.for_range(builder, left.shape[1]) as loop:
            factors = right.load(loop.index, column, width)
            right.prefetch(loop.index, builder.add(column, column.type(64)))
            for row, total in sums:
                one = left.load(row, loop.index, 1)
                product = builder.fmul(builder.shuffle_vector(one, one, first_lane), factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for row, total in sums:
            out.store(row, column, builder.load(total))

    @intrinsic
    def tile(_: Any, out: Any, left: Any, right: Any, row: Any, column: Any, add: Any) -> Any:
        return types.void(out, left, right, types.intp, types.intp, types.boolean), generate

    return tile


_wide_tile, _narrow_tile = _tile(_WIDE), _tile(_NARROW)
