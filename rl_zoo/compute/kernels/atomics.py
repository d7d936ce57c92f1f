"""Atomic operations on an int64 array, by which kernels in different threads take turns.

numba has none for a CPU, so each is an intrinsic: it is given the types of its arguments, and returns its signature
together with a function that emits the LLVM instruction.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

_Intrinsic = tuple[Signature, Callable[..., ir.Value]]

# The C library's call that lets another thread run on this core, and returns at once if none wants to.
yield_core = types.ExternalFunction("sched_yield", types.int32())


@intrinsic
def increment_if(_: Context, counters: types.Array, index: types.Integer, expected: types.Integer) -> _Intrinsic:
    """Add one to `counters[index]` if it equals `expected`, and return whether it did. Only one thread can win."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        address = _address_of_counter(context, builder, signature, values)
        old = values[2]
        new = builder.add(old, old.type(1))
        found_and_succeeded = builder.cmpxchg(address, old, new, "seq_cst")
        return builder.extract_value(found_and_succeeded, 1)

    return types.boolean(counters, types.int64, types.int64), emit


@intrinsic
def load_counter(_: Context, counters: types.Array, index: types.Integer) -> _Intrinsic:
    """Read `counters[index]`. All that a thread wrote before it incremented the counter is then visible too."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        address = _address_of_counter(context, builder, signature, values)
        return builder.load_atomic(address, "acquire", align=8)

    return types.int64(counters, types.int64), emit


@intrinsic
def store_counter(_: Context, counters: types.Array, index: types.Integer, value: types.Integer) -> _Intrinsic:
    """Set `counters[index]`. A thread that then loads it also sees all that this thread wrote before."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        address = _address_of_counter(context, builder, signature, values)
        builder.store_atomic(values[2], address, "release", align=8)
        return context.get_dummy_value()

    return types.void(counters, types.int64, types.int64), emit


def _address_of_counter(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
) -> ir.Value:
    counters = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(counters.data, [values[1]])
