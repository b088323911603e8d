"""Matrix products, in tiles of six rows by one packet (compiled).

At these sizes BLAS spends much of its time on packing, and may not use the widest registers.
"""

from dppspark.arrays import Array
from dppspark.compiled import leaf, step
from dppspark.dpp.simd import LANES, copy_scaled, load, new_rows, store, total, zeros

_BLOCK = 60  # rows that are multiplied while they are in the first cache


@leaf
def inner(left: Array, right: Array, length: int) -> float:
    """Return the inner product of two padded rows, one of which is 0 past `length`."""
    sums = zeros()
    for j in range(0, length, LANES):
        sums = sums + load(left, j) * load(right, j)
    return total(sums)


@leaf
def transpose(source: Array, target: Array) -> None:
    """Write `source'` into `target`. Slice both axes of each, so that one compilation serves."""
    for top in range(0, len(source), 32):  # so many of its lines stay in the cache
        band, places = source[top : top + 32], target[:, top:]
        for i in range(source.shape[1]):
            for j in range(len(band)):
                places[i, j] = band[j, i]


@leaf
def _add_tile(left: Array, right: Array, top: int, start: int, out: Array) -> None:
    """Add `left[top : top + 6] @ right[:, start : start + LANES]` to that place in `out`."""
    last = len(left) - 1
    i1, i2, i3 = min(top + 1, last), min(top + 2, last), min(top + 3, last)
    i4, i5 = min(top + 4, last), min(top + 5, last)
    s0, s1, s2 = load(out[top], start), load(out[i1], start), load(out[i2], start)
    s3, s4, s5 = load(out[i3], start), load(out[i4], start), load(out[i5], start)
    for t in range(left.shape[1]):
        row = load(right[t], start)
        s0, s1, s2 = s0 + left[top, t] * row, s1 + left[i1, t] * row, s2 + left[i2, t] * row
        s3, s4, s5 = s3 + left[i3, t] * row, s4 + left[i4, t] * row, s5 + left[i5, t] * row
    store(out[top], start, s0)
    store(out[i1], start, s1)
    store(out[i2], start, s2)
    store(out[i3], start, s3)
    store(out[i4], start, s4)
    store(out[i5], start, s5)


@step
def add_gram(factor: Array, gram: Array) -> None:
    """Add the smaller of `B' B` and `B B'`, with each row up to the packet of its diagonal."""
    (count, width), side = factor.shape, min(factor.shape)
    block = new_rows(min(_BLOCK, max(count, width)), side)
    for first in range(0, max(count, width), _BLOCK):
        size = min(_BLOCK, max(count, width) - first)
        if width > count:
            transpose(factor[:, first : first + size], block[:, :side])
        else:
            for i in range(size):
                copy_scaled(1.0, factor[first + i], block[i])
        columns = block[:size, :side].T
        for start in range(0, side, LANES):
            for top in range(start, side, 6):
                _add_tile(columns, block, top, start, gram)


@step
def multiply_into_rows(factor: Array, columns: Array, rows: Array) -> None:
    """Write the first columns of `B @ columns`, which are padded, as `rows`."""
    product = new_rows(_BLOCK, len(rows))
    for first in range(0, len(factor), _BLOCK):
        part = factor[first : first + _BLOCK]
        for start in range(0, len(rows), LANES):
            for i in range(len(part)):
                store(product[i], start, zeros())
            for top in range(0, len(part), 6):
                _add_tile(part, columns, top, start, product)
        transpose(product[: len(part), : len(rows)], rows[:, first:])
