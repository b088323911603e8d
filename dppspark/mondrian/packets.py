"""Rows in packets of 16 neighbours, which meet a cut together in one vector comparison.

A set of rows is a list of entries, each a packet's first position and a mask of its rows that are
in the set. Neighbours take the same side of most cuts, so the lists stay short.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from dppspark.compiled import compiled, leaf

LANES = 16
_SHIFT, _FULL, _ONE = np.uint64(LANES), np.uint64(2**LANES - 1), np.uint64(1)
_CODE_BITS = 32

# Its first parameter is for Numba, not for callers, which mypy cannot tell.
intrinsic: Any = extending.intrinsic


def pack(points: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order `points` along a Z-order curve through `box`.

    Returns:
        The row at each position, and the coordinates (dimensions, positions), padded to packets.
    """
    axes = np.ascontiguousarray(points.T, dtype=np.float64)
    order = np.sort(_curve_codes(axes, box)).astype(np.uint32)
    padded = np.pad(order, (0, -len(order) % LANES))
    return order, axes.take(padded, axis=1, out=_aligned(len(axes), len(padded)), mode="clip")


def _aligned(*shape: int) -> np.ndarray:
    """Return an empty array that starts a cache line, so that no packet spans one too many."""
    size = int(np.prod(shape))
    memory = np.empty(size + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(shape)


@compiled
def _curve_codes(axes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Halve the longest side again and again, noting each row's half, and end with its number."""
    dimensions, rows = axes.shape
    codes = np.empty(rows, np.uint64)
    for row in range(rows):
        codes[row] = row
    shares = np.ones(dimensions)
    for bit in range(63, 63 - _CODE_BITS, -1):
        axis, side = 0, 0.0
        for other in range(dimensions):
            length = shares[other] * (box[1, other] - box[0, other])
            if length > side:
                axis, side = other, length
        shares[axis] /= 2
        lower, scale = box[0, axis], 1 / side
        for row in range(rows):
            place = (axes[axis, row] - lower) * scale
            codes[row] |= np.uint64(place - np.floor(place) >= 0.5) << np.uint64(bit)
    return codes


@leaf
def list_all(rows: int, entries: np.ndarray) -> int:
    """Write the set of all `rows` to `entries`, and return its length."""
    for first in range(0, rows, LANES):
        mask = _FULL >> np.uint64(max(first + LANES - rows, 0))
        entries[first // LANES] = np.uint64(first) << _SHIFT | mask
    return -(-rows // LANES)


@leaf
def mark_above(
    axes: np.ndarray, axis: int, cut: float, entries: np.ndarray, length: int, marks: np.ndarray
) -> int:
    """Write to `marks` a mask of each entry's rows that are above `cut`, and count those rows."""
    rows = 0
    for position in range(length):
        entry = entries[position]
        marks[position] = mask = entry & _exceeding(axes, axis, entry >> _SHIFT, cut)
        rows += _count_bits(mask)
    return rows


@leaf
def move(
    entries: np.ndarray, length: int, marks: np.ndarray, unmarked: bool
) -> tuple[np.int64, np.int64]:
    """Move the marked rows, or else the `unmarked`, to a list that takes the place of `marks`.

    Each entry is written to both lists and kept only if it has rows, so nothing branches on the
    data. Returns the lengths of the list that stays and of the new one.
    """
    flip = _FULL if unmarked else np.uint64(0)
    stayed = moved = np.uint64(0)
    for position in range(length):
        entry = entries[position]
        mask = entry & (marks[position] ^ flip)
        entries[stayed] = entry ^ mask
        marks[moved] = entry & ~_FULL | mask
        stayed += np.uint64(entry & _FULL != mask)
        moved += np.uint64(mask != 0)
    return np.int64(stayed), np.int64(moved)


@leaf
def label(
    entries: np.ndarray, length: int, order: np.ndarray, number: int, out: np.ndarray
) -> None:
    """Set `out` to `number` for each row of the set `entries`."""
    for position in range(length):
        entry = entries[position]
        first, mask = entry >> _SHIFT, entry & _FULL
        while mask:
            lowest = _count_bits((mask - _ONE) & ~mask)
            out[order[first + np.uint64(lowest)]] = number
            mask &= mask - _ONE


# Numba vectorises no loop that packs comparisons into bits, so these two are portable LLVM code.
@intrinsic
def _exceeding(_: Any, axes: Any, axis: Any, first: Any, cut: Any) -> Any:
    """Return a mask of where `axes[axis, first : first + LANES] > cut`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        start = builder.add(
            builder.mul(values[1], builder.extract_value(array.shape, 1)), values[2]
        )
        vector = ir.VectorType(ir.DoubleType(), LANES)
        address = builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())
        cuts = ir.Constant(vector, ir.Undefined)
        for lane in range(LANES):
            cuts = builder.insert_element(cuts, values[3], ir.IntType(32)(lane))
        flags = builder.fcmp_ordered(">", builder.load(address, align=8), cuts)
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(types.float64[:, ::1], types.int64, types.uint64, types.float64), generate


@intrinsic
def _count_bits(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), generate
