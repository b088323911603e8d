"""Arithmetic on a packet of `LANES` doubles, for loops that Numba vectorises badly.

Its loops keep no tile of sums in registers, and on short rows spend their time on the remainder.
These are portable LLVM code. Nothing checks bounds: rows must come from `new_rows`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config

from dppspark.arrays import Array
from dppspark.compiled import leaf, step
from dppspark.intrinsics import repeated, vector_address

_config: Any = config  # its stubs leave out the settings
_TARGET = codegen.get_host_cpu_features() if _config.CPU_FEATURES is None else _config.CPU_FEATURES
# Two registers, so that the sums of a few rows fill the pipeline and still fit in registers.
LANES = 16 if "+avx512f" in _TARGET else 8

Packet = Any
_extending: Any = extending  # an intrinsic's first parameter is Numba's, which mypy cannot tell
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ZEROS = ir.Constant(_VECTOR, None)


class _PacketType(types.Type):
    pass


_PACKET = _PacketType("Packet")


@_extending.register_model(_PacketType)
class _PacketModel(_extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@step
def new_matrix(count: int, width: int) -> Array:
    """Return an unfilled matrix that starts on a cache line."""
    flat = np.empty(count * width + 8)
    first = -np.int64(flat.ctypes.data) % 64 // 8
    return flat[first : first + count * width].reshape((count, width))


@step
def new_rows(count: int, width: int) -> Array:
    """Return *padded* rows of zeros, which hold whole packets.

    One spare cache line in each keeps a column from falling into a few sets of the cache.
    """
    rows = new_matrix(count, (width + LANES - 1) // LANES * LANES + 8)
    rows.fill(0.0)
    return rows


@leaf
def copy_scaled(scale: float, source: Array, target: Array) -> Packet:
    """Write `scale * source` at the start of `target`, and return its squares, lane by lane.

    Neither row need be padded.
    """
    squares, whole = zeros(), len(source) // LANES * LANES
    for start in range(0, whole, LANES):
        entries = scale * load(source, start)
        store(target, start, entries)
        squares = squares + entries * entries
    if whole < len(source):
        entries = _copy_few(scale, source, target, whole, len(source) - whole)
        squares = squares + entries * entries
    return squares


@_extending.intrinsic
def _copy_few(_: Any, scale: Any, source: Any, target: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask, alignment = _first_lanes(builder, values[4]), cgutils.int32_t(8)
        here, there = (_address(context, builder, source, row, values[3]) for row in values[1:3])
        read = _call(builder, "masked.load", _VECTOR, [here, alignment, mask, _ZEROS], ".p0")
        entries = builder.fmul(_spread(builder, values[0]), read)
        _call(builder, "masked.store", ir.VoidType(), [entries, there, alignment, mask], ".p0")
        return entries

    return _PACKET(types.float64, source, source, types.intp, types.int64), emit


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
    return _PACKET(), lambda *_: _ZEROS


@_extending.intrinsic
def leading(_: Any, packet: Any, count: Any) -> Any:
    """Return a packet with zeros after its first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(_first_lanes(builder, values[1]), values[0], _ZEROS)

    return _PACKET(_PACKET, types.int64), emit


@_extending.intrinsic
def total(_: Any, packet: Any) -> Any:
    """Return the sum of a packet's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        nothing = ir.DoubleType()(-0.0)
        return _call(builder, "vector.reduce.fadd", nothing.type, [nothing, *values])

    return types.float64(_PACKET), emit


@_extending.intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c` for doubles in one step, even if `c` is a product that could be fused."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", kind.args[:1], kind), values
        )

    return types.float64(a, b, c), emit


def _call(builder: Any, name: str, result: Any, values: list[Any], suffix: str = "") -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(
        builder.module, kind, f"llvm.{name}.v{LANES}f64{suffix}"
    )
    return builder.call(function, values, fastmath=["reassoc"] if result == ir.DoubleType() else [])


def _first_lanes(builder: Any, count: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(count.type, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, _spread(builder, count))


def _address(context: Any, builder: Any, kind: Any, row: Any, start: Any) -> Any:
    if kind.layout != "C" or kind.dtype != types.float64:
        raise TypeError(f"A packet needs a contiguous row of doubles, not {kind}.")
    return vector_address(context, builder, kind, row, start, LANES)


def _spread(builder: Any, value: Any) -> Any:
    return value if isinstance(value.type, ir.VectorType) else repeated(builder, value, LANES)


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
