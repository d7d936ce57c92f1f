"""Transposes a matrix in squares that fit the vector registers, several times as fast as number by number."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from rl_zoo.compute.kernels.vector_code import Emitter, Matrix, tile_rows

# A square has this many rows and columns.
SQUARE = 8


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
