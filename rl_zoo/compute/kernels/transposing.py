"""Transposes a matrix in squares that fit the vector registers, several times as fast as number by number."""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.vector_code import Emitter, Matrix, tile_rows

# A square has this many rows and columns.
SQUARE = 8


@kernel_part
def transpose(source: np.ndarray, target: np.ndarray) -> None:
    """Sets `target` to `source.T`. Both have contiguous rows, and at least `SQUARE` rows and columns."""
    n_rows, n_columns = source.shape
    for row in range(0, n_rows, SQUARE):
        for column in range(0, n_columns, SQUARE):
            # A square that would overhang is moved back, and copies some numbers a second time.
            transpose_square(target, source, min(row, n_rows - SQUARE), min(column, n_columns - SQUARE))


@kernel
def transpose_each(sources: np.ndarray, targets: np.ndarray) -> None:
    """`transpose` for each pair of matrices in two stacks."""
    for index in range(len(sources)):
        transpose(sources[index], targets[index])


@intrinsic
def transpose_square(
    _: TypingContext, target: types.Array, source: types.Array, first_row: types.Integer, column: types.Integer
) -> tuple[Signature, Emitter]:
    """Copies the square of `source` whose corner is `source[first_row, column]` to its place in `target = source.T`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> None:
        target, source = (Matrix(context, builder, signature.args[i], arguments[i]) for i in range(2))
        first_row, column = arguments[2:]
        vectors = [source.load(row, column, SQUARE) for row in tile_rows(builder, first_row, source.n_rows, SQUARE)]

        # Shuffle the vectors like cards: interleave each one of the first half with its partner in the second.
        # Done three times, that transposes 8 x 8 numbers.
        half = SQUARE // 2
        lane_type = ir.VectorType(ir.IntType(32), SQUARE)
        interleaved = [lane + offset for lane in range(SQUARE) for offset in (0, SQUARE)]
        lane_choices = [ir.Constant(lane_type, interleaved[:SQUARE]), ir.Constant(lane_type, interleaved[SQUARE:])]
        for _ in range(3):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(*pair, lanes) for pair in pairs for lanes in lane_choices]

        for index, vector in enumerate(vectors):
            target.store(builder.add(column, cgutils.intp_t(index)), first_row, vector)

    return types.void(target, source, types.intp, types.intp), emit
