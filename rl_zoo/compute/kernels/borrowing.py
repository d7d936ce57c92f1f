"""Spares a kernel the counting of references to arrays that its caller keeps alive anyway.

numba counts each view of an array, and each handing of one to a function, with an atomic instruction. For a small
network that is a tenth of a gradient step. An array whose `meminfo` is null has no count, and neither have its views.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic


@intrinsic
def borrowed(_: Context, job: types.BaseTuple) -> tuple[Signature, object]:
    """`job`, a nest of tuples, with uncounted arrays. It has to be an argument from Python, and not be returned."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        def borrow(value_type: types.Type, value: ir.Value) -> ir.Value:
            if isinstance(value_type, types.Array):
                array = context.make_array(value_type)(context, builder, value)
                array.meminfo = ir.Constant(array.meminfo.type, None)
                return array._getvalue()
            if isinstance(value_type, types.BaseTuple):
                for index, member_type in enumerate(value_type):
                    member = borrow(member_type, builder.extract_value(value, index))
                    value = builder.insert_value(value, member, index)
            return value

        return borrow(job, values[0])

    return job(job), emit
