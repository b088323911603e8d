"""Items as 64-bit keys, which are hashes of their ids, and as positions among the sorted keys."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, plain
from dppspark.compiled import compiled
from dppspark.dpp.prefetch import prefetch

_BLOCK = 256


class ItemKeys(NamedTuple):
    """Sorted keys, and where those with each value of the leading bits start."""

    keys: Array
    starts: Array
    shift: int

    @classmethod
    def of(cls, keys: Array) -> ItemKeys:
        """Index sorted, distinct keys."""
        bits = max(len(keys).bit_length(), 2)
        edges = (np.arange(2**bits) - 2 ** (bits - 1)) << (64 - bits)
        starts = np.append(np.searchsorted(keys, edges), len(keys))
        return cls(plain(keys, np.int64), starts.astype(np.int32), 64 - bits)

    def find(self, wanted: Array) -> Array:
        """Return the position of each of `wanted`, or -1."""
        return _find(self, plain(wanted, np.int64))

    def take(self, values: Array, wanted: Array) -> Array:
        """Return the row of `values` for each of `wanted`, or zeros for an unknown key."""
        positions = self.find(wanted)
        rows = np.zeros((len(positions), *values.shape[1:]), values.dtype)
        rows[positions >= 0] = values[positions[positions >= 0]]
        return rows


@compiled
def _find(index: ItemKeys, wanted: Array) -> Array:
    """Take a block through each step in turn, so that its waits for memory overlap."""
    positions, last = np.full(len(wanted), -1, np.int32), len(index.keys) - 1
    for start in range(0, len(wanted) if last >= 0 else 0, _BLOCK):
        keys, found = wanted[start : start + _BLOCK], positions[start : start + _BLOCK]
        for entry, key in enumerate(keys):
            found[entry] = min(index.starts[(key >> index.shift) + len(index.starts) // 2], last)
        for position in found:
            prefetch(index.keys, position)
        for entry, key in enumerate(keys):
            position = found[entry]
            for _ in range(2):  # few keys share their leading bits, so two steps usually suffice
                position = min(position + (index.keys[position] < key), last)
            while index.keys[position] < key and position < last:
                position += 1
            found[entry] = position if index.keys[position] == key else -1
    return positions
