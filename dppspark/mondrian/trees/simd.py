"""Vector instructions on a packet of 64 values, with a bit of a mask for each.

Numba vectorises no loop that packs comparisons into bits, so these are portable LLVM code. Nothing
checks bounds: an array must hold whole packets.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types

from dppspark.compiled import leaf
from dppspark.intrinsics import repeated, vector_address

LANES = 64

# Its first parameter is for Numba, not for callers, which mypy cannot tell.
intrinsic: Any = extending.intrinsic


def in_order(function: Any) -> Any:
    """Compile a `leaf` whose arithmetic is rounded as written, whatever the vector width."""
    dispatcher: Any = leaf(function)
    dispatcher.targetoptions["fastmath"] = False
    return dispatcher


@intrinsic
def exceeding(_: Any, values: Any, first: Any, bound: Any) -> Any:
    """Return a mask of where `values[first : first + LANES] > bound`, for signed numbers."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        packet = builder.load(
            vector_address(context, builder, values, arguments[0], arguments[1], LANES), align=1
        )
        compare = builder.fcmp_ordered if values.dtype in types.real_domain else builder.icmp_signed
        flags = compare(">", packet, repeated(builder, arguments[2], LANES))
        return builder.bitcast(flags, ir.IntType(LANES))

    return types.uint64(values, types.uint64, values.dtype), generate


@intrinsic
def fill(_: Any, values: Any, first: Any, mask: Any, value: Any) -> Any:
    """Set `values[first : first + LANES]` to `value` where `mask` has a bit."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address = vector_address(context, builder, values, arguments[0], arguments[1], LANES)
        flags = builder.bitcast(arguments[2], ir.VectorType(ir.IntType(1), LANES))
        old, new = builder.load(address, align=1), repeated(builder, arguments[3], LANES)
        builder.store(builder.select(flags, new, old), address, align=1)

    return types.void(values, types.uint64, types.uint64, values.dtype), generate


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """Return the number of bits that are set."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate
