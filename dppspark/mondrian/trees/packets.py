"""Rows in packets of 64 neighbours, which are compared with a cut in one vector instruction.

A set of rows is a list of entries, each a packet's first position and a mask of its rows that are
in the set. Neighbours take the same side of most cuts, so the lists stay short.
"""

from typing import NamedTuple

import numpy as np

from dppspark.compiled import compiled, leaf
from dppspark.mondrian.trees.simd import LANES, count_bits, exceeding, fill

# An entry is two words of a flat array. Unsigned indices skip Numba's check for negative ones.
ENTRY, _MASK = np.uint64(2), np.uint64(1)
_FULL = np.uint64(2**LANES - 1)
_CODE_BITS = 32
_TOP_LEVEL = 2.0**15 - 1


class Packets(NamedTuple):
    """Points in an order that keeps neighbours together, padded to whole packets.

    Attributes:
        positions: (rows,) The position of each row.
        axes: (dimensions, positions) The coordinates.
        levels: (dimensions, positions) The same in 16 bits, which decide nearly all comparisons.
        level_scales: (dimensions, 2) The coordinate of level 0, and the levels in a unit of length.
    """

    positions: np.ndarray
    axes: np.ndarray
    levels: np.ndarray
    level_scales: np.ndarray


def pack(points: np.ndarray, box: np.ndarray) -> Packets:
    """Lay out `points` (rows, dimensions), which are mostly inside `box`, as packets."""
    columns = np.ascontiguousarray(points.T, dtype=np.float64)
    order = curve_order(columns.T, box)
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    axes = columns.take(np.pad(order, (0, -len(order) % LANES)), axis=1)
    level_scales = np.column_stack([box[0], _TOP_LEVEL / np.maximum(box[1] - box[0], 1e-300)])
    levels = _aligned(*axes.shape)
    _fill_levels(axes, level_scales, levels)
    return Packets(positions, axes, levels, level_scales)


def curve_order(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the row numbers of `points`, in their order along a Z-order curve through `box`."""
    return np.sort(_curve_codes(np.ascontiguousarray(points.T), box)).astype(np.uint32)


def _aligned(*shape: int) -> np.ndarray:
    """Return empty levels that start a cache line, so that no packet spans one too many."""
    size = int(np.prod(shape))
    memory = np.empty(size + 32, np.int16)
    return memory[-memory.ctypes.data % 64 // 2 :][:size].reshape(shape)


@compiled
def _fill_levels(axes: np.ndarray, level_scales: np.ndarray, levels: np.ndarray) -> None:
    for axis in range(len(axes)):
        for position in range(axes.shape[1]):
            levels[axis, position] = _level(axes[axis, position], level_scales, axis)


@leaf
def _level(coordinate: float, level_scales: np.ndarray, axis: int) -> np.int16:
    """Round a coordinate. A higher level always means a greater coordinate."""
    return np.int16(
        min(max((coordinate - level_scales[axis, 0]) * level_scales[axis, 1], 0.0), _TOP_LEVEL)
    )


@compiled
def _curve_codes(axes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return Z-order codes: a bit for each halving of the longest side, then the row's number."""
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
        # A little under 1, or the upper face would wrap round to the lower.
        lower, scale = box[0, axis], (1 - 1e-6) / side
        for row in range(rows):
            place = (axes[axis, row] - lower) * scale
            codes[row] |= np.uint64(place - np.floor(place) >= 0.5) << np.uint64(bit)
    return codes


@leaf
def list_all(rows: int, entries: np.ndarray) -> np.uint64:
    """Write the set of all `rows` to `entries`, and return where it ends."""
    end = np.uint64(0)
    for first in range(0, rows, LANES):
        entries[end], entries[end + _MASK] = first, _FULL >> np.uint64(max(first + LANES - rows, 0))
        end += ENTRY
    return end


@leaf
def mark_above(
    packets: Packets, axis: int, cut: float, entries: np.ndarray, end: np.uint64, marks: np.ndarray
) -> int:
    """Write to `marks` a mask of each entry's rows that are above `cut`, and count those rows."""
    levels, level = packets.levels[axis], _level(cut, packets.level_scales, axis)
    place, rows = np.uint64(0), 0
    while place < end:
        first, members = entries[place], entries[place + _MASK]
        mask = members & exceeding(levels, first, level)
        if mask != members & exceeding(levels, first, level - 1):  # a row shares the cut's level
            mask = members & exceeding(packets.axes[axis], first, cut)
        marks[place + _MASK] = mask
        rows += count_bits(mask)
        place += ENTRY
    return rows


@leaf
def move(
    entries: np.ndarray, end: np.uint64, marks: np.ndarray, unmarked: bool
) -> tuple[np.uint64, np.uint64]:
    """Move the marked rows, or else the `unmarked`, to a list that takes the place of `marks`.

    Each entry is written to both lists and kept only if it has rows, so nothing branches on the
    data. Returns the ends of the list that stays and of the new one.
    """
    flip = _FULL if unmarked else np.uint64(0)
    place = stayed = moved = np.uint64(0)
    while place < end:
        first, members = entries[place], entries[place + _MASK]
        mask = members & (marks[place + _MASK] ^ flip)
        entries[stayed], entries[stayed + _MASK] = first, members ^ mask
        marks[moved], marks[moved + _MASK] = first, mask
        stayed += ENTRY * np.uint64(mask != members)
        moved += ENTRY * np.uint64(mask != 0)
        place += ENTRY
    return stayed, moved


@leaf
def label(entries: np.ndarray, end: np.uint64, number: int, out: np.ndarray) -> None:
    """Set `out` to `number` at each position of the set `entries`."""
    place = np.uint64(0)
    while place < end:
        fill(out, entries[place], entries[place + _MASK], number)
        place += ENTRY
