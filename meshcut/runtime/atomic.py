"""Counters that the threads of a kernel share. Each is an entry of a contiguous int64 array.

A thread that reads a count also sees all that was written by those who raised it, before they did.
"""

from typing import Any

from numba.core import types

from meshcut.runtime.simd import data_of, intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = data_of(context, builder, signature.args[0], arguments[0])
    return builder.gep(data, [arguments[1]])


@intrinsic
def read(_: Any, counts: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "seq_cst", 8)

    return types.int64(counts, types.int64), emit


@intrinsic
def add(_: Any, counts: Any, index: Any, amount: Any) -> Any:
    """Raise a count, and return what it was."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "seq_cst")

    return types.int64(counts, types.int64, types.int64), emit


@intrinsic
def claim(_: Any, counts: Any, index: Any, expected: Any) -> Any:
    """Raise a count by 1 if it is as expected, and return whether it was."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _address(context, builder, signature, arguments), arguments[2]
        outcome = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(counts, types.int64, types.int64), emit
