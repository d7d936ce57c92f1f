"""The three matrix products of a linear layer, on weights in torch's layout and with a column for each sample.

With samples as columns, the weights are always the left operand, which is read one number at a time and so may have any
shape and strides. Nothing has to be packed or padded but the batch, and torch can go on using the very same memory.

Arrays with a column for each sample are (units, width), where the width is a multiple of `TILE_WIDTH`. The columns from
`batch_size` on hold meaningless numbers, which reach no result.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.scalars import ZERO, tanh
from rl_zoo.compute.kernels.transposing import SQUARE, transpose_square
from rl_zoo.compute.kernels.vector_code import (
    FLOATS_PER_CACHE_LINE,
    HAS_AVX512,
    Emitter,
    Matrix,
    broadcast,
    tile_rows,
    tile_sums,
    vector_tanh,
    zeros,
)

# Two vector registers for each row of a tile.
TILE_WIDTH = 32 if HAS_AVX512 else 16
# The sums take 16 of AVX-512's 32 registers, or 12 of AVX2's 16.
_TILE_HEIGHT = 8 if HAS_AVX512 else 6
# W^T is read down the columns of W, a cache line for each step, which the processor does not foresee by itself.
_ROWS_OF_WEIGHTS_AHEAD = 12
# A layer with at most this many inputs or outputs would leave the tiles of its gradient nearly empty.
_THIN_LAYER = 6

# The activation functions f.
IDENTITY = 0
RELU = 1
TANH = 2


def padded_width(n_columns: int) -> int:
    """Room for `n_columns` in whole tiles, and in an odd number of cache lines.

    A tile walks down a column. With an even number, the rows would compete for a few of the cache's sets.
    """
    width = n_columns + -n_columns % TILE_WIDTH
    n_lines = width // FLOATS_PER_CACHE_LINE
    return (n_lines | 1) * FLOATS_PER_CACHE_LINE


@kernel_part
def layer_forward(
    outputs: np.ndarray,
    weights: np.ndarray,  # (n_outputs, n_inputs)
    bias: np.ndarray,  # (n_outputs, 1)
    inputs: np.ndarray,
    batch_size: int,
    activation: int,
) -> None:
    """Sets `outputs` to f(W X + b)."""
    for column in range(0, batch_size, TILE_WIDTH):
        for row in range(0, len(outputs), _TILE_HEIGHT):
            _forward_tile(outputs, weights, inputs, bias, row, column, activation)


@kernel_part
def layer_forward_one_by_one(
    outputs: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    inputs: np.ndarray,
    batch_size: int,
    activation: int,
    sample_inputs: np.ndarray,
) -> None:
    """`layer_forward` for a batch that would leave a tile nearly empty.

    `sample_inputs` is room for one sample's inputs in one stretch of memory, so that the sums vectorise.
    """
    for sample in range(batch_size):
        for i in range(len(inputs)):
            sample_inputs[i] = inputs[i, sample]
        for unit in range(len(outputs)):
            total = bias[unit, 0]
            for i in range(len(inputs)):
                total += weights[unit, i] * sample_inputs[i]
            if activation == TANH:
                total = tanh(total)
            elif activation == RELU and total < ZERO:
                total = ZERO
            outputs[unit, sample] = total


@kernel_part
def layer_input_grads(
    d_inputs: np.ndarray,
    weights: np.ndarray,
    d_outputs: np.ndarray,
    inputs: np.ndarray,
    batch_size: int,
    activation: int,
) -> None:
    """dL/dX = W^T dL/dZ, times f' for the `activation` that made X, so that it holds for the Z below."""
    transposed_weights = weights.T
    for column in range(0, batch_size, TILE_WIDTH):
        for row in range(0, len(d_inputs), _TILE_HEIGHT):
            _input_grad_tile(d_inputs, transposed_weights, d_outputs, inputs, row, column, activation)


@kernel_part
def layer_weight_grads(
    d_weights: np.ndarray, d_outputs: np.ndarray, inputs: np.ndarray, batch_size: int, scratch: np.ndarray
) -> None:
    """dL/dW = dL/dZ X^T. `scratch` is room for X^T, as (width, `padded_width(n_inputs)`)."""
    n_outputs, n_inputs = d_weights.shape
    if min(n_outputs, n_inputs) <= _THIN_LAYER:
        for unit in range(n_outputs):
            for i in range(n_inputs):
                total = ZERO
                for sample in range(batch_size):
                    total += d_outputs[unit, sample] * inputs[i, sample]
                d_weights[unit, i] = total
        return

    for row in range(0, n_inputs, SQUARE):
        for column in range(0, batch_size, SQUARE):
            transpose_square(scratch, inputs, row, column)
    d_outputs_of_batch = d_outputs[:, :batch_size]
    for column in range(0, n_inputs, TILE_WIDTH):
        for row in range(0, n_outputs, _TILE_HEIGHT):
            _weight_grad_tile(d_weights, d_outputs_of_batch, scratch, row, column)


def _if_activation(builder: ir.IRBuilder, activation: ir.Value, kind: int) -> AbstractContextManager[ir.Block]:
    """What is emitted inside runs only if `activation` is of that `kind`."""
    return builder.if_then(builder.icmp_signed("==", activation, cgutils.intp_t(kind)))


# Each of these computes the tile of `out` whose corner is `out[first_row, column]`, from the product `left @ right`.


@intrinsic
def _forward_tile(
    _: TypingContext,
    out: types.Array,
    left: types.Array,
    right: types.Array,
    bias: types.Array,
    first_row: types.Integer,
    column: types.Integer,
    activation: types.Integer,
) -> tuple[Signature, Emitter]:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        out, left, right, bias = (Matrix(context, builder, signature.args[i], arguments[i]) for i in range(4))
        first_row, column, activation = arguments[4:]
        rows = tile_rows(builder, first_row, out.n_rows, _TILE_HEIGHT)
        biases = [broadcast(builder, bias.load(row, cgutils.intp_t(0), 1), TILE_WIDTH) for row in rows]
        totals = tile_sums(builder, biases, left, rows, right, column)

        zero = zeros(TILE_WIDTH)
        with _if_activation(builder, activation, IDENTITY):
            for row, total in zip(rows, totals, strict=True):
                out.store(row, column, total)
        with _if_activation(builder, activation, RELU):
            for row, total in zip(rows, totals, strict=True):
                is_negative = builder.fcmp_ordered("<", total, zero)  # NaN is not, and so stays NaN.
                out.store(row, column, builder.select(is_negative, zero, total))
        with _if_activation(builder, activation, TANH):
            for row, total in zip(rows, totals, strict=True):
                out.store(row, column, vector_tanh(builder, total))

    return types.void(out, left, right, bias, types.intp, types.intp, types.intp), emit


@intrinsic
def _input_grad_tile(
    _: TypingContext,
    out: types.Array,
    left: types.Array,
    right: types.Array,
    inputs: types.Array,
    first_row: types.Integer,
    column: types.Integer,
    activation: types.Integer,
) -> tuple[Signature, Emitter]:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        out, left, right, inputs = (Matrix(context, builder, signature.args[i], arguments[i]) for i in range(4))
        first_row, column, activation = arguments[4:]
        rows = tile_rows(builder, first_row, out.n_rows, _TILE_HEIGHT)
        zero = zeros(TILE_WIDTH)

        def prefetch(k: ir.Value) -> None:
            left.prefetch(rows[-1], builder.add(k, cgutils.intp_t(_ROWS_OF_WEIGHTS_AHEAD)), cache_level=1)

        totals = tile_sums(builder, [zero] * len(rows), left, rows, right, column, prefetch)

        with _if_activation(builder, activation, IDENTITY):
            for row, total in zip(rows, totals, strict=True):
                out.store(row, column, total)
        with _if_activation(builder, activation, RELU):
            # dX/dZ = 1 where X > 0, and 0 elsewhere.
            for row, total in zip(rows, totals, strict=True):
                is_active = builder.fcmp_ordered(">", inputs.load(row, column, TILE_WIDTH), zero)
                out.store(row, column, builder.select(is_active, total, zero))
        with _if_activation(builder, activation, TANH):
            # dX/dZ = 1 - X^2
            for row, total in zip(rows, totals, strict=True):
                x = inputs.load(row, column, TILE_WIDTH)
                slope = builder.fsub(ir.Constant(x.type, [1.0] * TILE_WIDTH), builder.fmul(x, x))
                out.store(row, column, builder.fmul(total, slope))

    return types.void(out, left, right, inputs, types.intp, types.intp, types.intp), emit


@intrinsic
def _weight_grad_tile(
    _: TypingContext,
    out: types.Array,
    left: types.Array,
    right: types.Array,
    first_row: types.Integer,
    column: types.Integer,
) -> tuple[Signature, Emitter]:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        out, left, right = (Matrix(context, builder, signature.args[i], arguments[i]) for i in range(3))
        first_row, column = arguments[3:]
        rows = tile_rows(builder, first_row, out.n_rows, _TILE_HEIGHT)
        totals = tile_sums(builder, [zeros(TILE_WIDTH)] * len(rows), left, rows, right, column)

        # A gradient has torch's shape, with no padding, so the last tile of a row may overhang it.
        overhangs = builder.icmp_signed(">", builder.add(column, cgutils.intp_t(TILE_WIDTH)), out.n_columns)
        with builder.if_else(overhangs, likely=False) as (overhanging, whole):
            with overhanging:
                for row, total in zip(rows, totals, strict=True):
                    out.store_within_row(row, column, total)
            with whole:
                for row, total in zip(rows, totals, strict=True):
                    out.store(row, column, total)

    return types.void(out, left, right, types.intp, types.intp), emit
