"""A hash table of ids that is built once, and can be mapped from a file (compiled).

Arrow's own lookup builds its table again at every call, which is too dear for a large catalogue.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf
from dppspark.dpp.prefetch import prefetch
from dppspark.hashing import scramble

_BLOCK = 256
_FNV_PRIME = np.uint64(0x100000001B3)


class IdBytes(NamedTuple):
    """Id i is `data[offsets[i]:offsets[i + 1]]`; with no offsets, each has the same `width`."""

    offsets: Array
    width: int
    data: Array

    @classmethod
    def of(cls, ids: pa.Array) -> IdBytes:
        """View text, or any type of a fixed width, as bytes."""
        *others, data = (np.frombuffer(buffer or b"", np.uint8) for buffer in ids.buffers()[1:])
        data.flags.writeable = False  # one layout, so that Numba compiles once
        if not others:
            width = ids.type.byte_width
            return cls(np.empty(0, np.int64), width, data[ids.offset * width :])
        large = pa.types.is_large_string(ids.type) or pa.types.is_large_binary(ids.type)
        offsets = others[0].view(np.int64 if large else np.int32)[ids.offset :][: len(ids) + 1]
        return cls(offsets.astype(np.int64), 0, data)


class IdIndex(NamedTuple):
    ids: IdBytes
    slots: Array  # the number of an id, or -1

    @classmethod
    def of(cls, ids: pa.Array) -> IdIndex:
        """Index distinct ids."""
        index = cls(IdBytes.of(ids), np.full(2 ** (2 * len(ids)).bit_length(), -1, np.int32))
        _insert_all(index, len(ids))
        return index

    def find(self, ids: pa.Array) -> Array:
        """Return the number of each of `ids`, which have the indexed type, or -1."""
        return _find_all(self, IdBytes.of(ids), len(ids))


@leaf
def _span(ids: IdBytes, number: int) -> tuple[int, int]:
    if ids.width:
        return number * ids.width, ids.width
    return ids.offsets[number], ids.offsets[number + 1] - ids.offsets[number]


@leaf
def _home(index: IdIndex, ids: IdBytes, number: int) -> int:
    """Return the slot where the search for an id begins."""
    (start, size), key = _span(ids, number), np.uint64(1)
    for byte in ids.data[start : start + size]:
        key = (key ^ np.uint64(byte)) * _FNV_PRIME
    return int(np.int64(scramble(key))) & len(index.slots) - 1


@leaf
def _slot_of(index: IdIndex, ids: IdBytes, number: int, slot: int) -> int:
    """From an id's home `slot`, find the one that holds it, or the free one where it would go."""
    start, size = _span(ids, number)
    while index.slots[slot] >= 0:
        other, other_size = _span(index.ids, index.slots[slot])
        differs = size != other_size
        for step in range(0 if differs else size):
            differs |= ids.data[start + step] != index.ids.data[other + step]
        if not differs:
            break
        slot = slot + 1 & len(index.slots) - 1
    return slot


@compiled
def _insert_all(index: IdIndex, count: int) -> None:
    for number in range(count):
        index.slots[_slot_of(index, index.ids, number, _home(index, index.ids, number))] = number


@compiled
def _find_all(index: IdIndex, ids: IdBytes, count: int) -> Array:
    """Take a block through each step in turn, so that its waits for memory overlap."""
    found, homes = np.empty(count, np.int32), np.empty(_BLOCK, np.int64)
    for start in range(0, count, _BLOCK):
        size = min(_BLOCK, count - start)
        for entry in range(size):
            homes[entry] = _home(index, ids, start + entry)
            prefetch(index.slots, homes[entry])
        for home in homes[:size]:
            prefetch(index.ids.data, _span(index.ids, max(index.slots[home], 0))[0])
        for entry in range(size):
            found[start + entry] = index.slots[_slot_of(index, ids, start + entry, homes[entry])]
    return found
