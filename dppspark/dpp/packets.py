"""Arithmetic on a packet of `LANES` doubles, for loops that Numba vectorises badly.

Its loops keep no tile of sums in registers, and on short rows spend their time on the remainder.
These are portable LLVM code. Nothing checks bounds: rows must come from `new_rows`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from dppspark.arrays import Array
from dppspark.compiled import step

# Two registers, so that the sums of four rows fill the pipeline but leave registers free.
LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8

Packet = Any
_extending: Any = extending  # an intrinsic's first parameter is Numba's, which mypy cannot tell
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDICES = ir.VectorType(ir.IntType(64), LANES)


class _PacketType(types.Type):
    pass


_PACKET = _PacketType("Packet")


@_extending.register_model(_PacketType)
class _PacketModel(_extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@step
def new_rows(count: int, width: int) -> Array:
    """Return rows of zeros that hold whole packets, and start on cache lines.

    One spare line in each keeps a column from falling into a few sets of the cache.
    """
    stride = (width + LANES - 1) // LANES * LANES + 8
    flat = np.zeros(count * stride + 8)
    first = -np.int64(flat.ctypes.data) % 64 // 8
    return flat[first : first + count * stride].reshape((count, stride))


@_extending.intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """Return `row[start : start + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, row, *values), align=8)

    return _PACKET(row, types.intp), emit


@_extending.intrinsic
def store(_: Any, row: Any, start: Any, packet: Any) -> Any:
    """Set `row[start : start + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, row, *values[:2]), align=8)

    return types.void(row, types.intp, _PACKET), emit


@_extending.intrinsic
def zeros(_: Any) -> Any:
    """Return a packet of zeros."""
    return _PACKET(), lambda *_: ir.Constant(_VECTOR, None)


@_extending.intrinsic
def leading(_: Any, packet: Any, count: Any) -> Any:
    """Return a packet with zeros after its first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = ir.Constant(_INDICES, list(range(LANES)))
        kept = builder.icmp_signed("<", lanes, _spread(builder, values[1]))
        return builder.select(kept, values[0], ir.Constant(_VECTOR, None))

    return _PACKET(_PACKET, types.int64), emit


@_extending.intrinsic
def total(_: Any, packet: Any) -> Any:
    """Return the sum of a packet's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [ir.DoubleType()(-0.0), *values], fastmath=["reassoc"])

    return types.float64(_PACKET), emit


def _address(context: Any, builder: Any, kind: Any, row: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, row).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, first.type.element(0)), empty, first
    )


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Let an operator take a packet on its right, and a packet or a double on its left."""

    def result(left: Any, right: Any) -> Any:
        return _PACKET if right == _PACKET and left in (_PACKET, types.float64) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(
            _spread(builder, values[0]), values[1], flags=["contract"]
        )

    _extending.type_callable(operation)(lambda _: result)
    for left in _PacketType, types.float64:
        _extending.lower_builtin(operation, left, _PacketType)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
