"""Users' events as they are stored between passes: packed, in order of time, and bounded."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, take_ragged
from dppspark.compiled import compiled

SKIP, DISLIKE, LIKE = 0, 1, 2
ENTRY = np.dtype([("key", "i8"), ("time", "u4"), ("count", "u4"), ("value", "f4"), ("kind", "u1")])
"""`count` events of one `kind` on the item `key`, at a Unix `time`, with their highest `value`."""

_BYTES = np.dtype((np.void, ENTRY.itemsize))  # NumPy copies these whole, not field by field

UNDATED = 2**20
"""An event with no time is stored at this time plus its position, which is at most 0."""

MAX_TIMED = 10_000
"""Before a user's latest entries, only an item's last time is kept. That bounds a bot."""


class Entries(NamedTuple):
    """User `u` has the key `users[u]` and the entries from `offsets[u]` to `offsets[u + 1]`."""

    users: Array
    offsets: Array
    rows: Array

    @classmethod
    def joined(cls, parts: list[Entries]) -> Entries:
        """Put batches of users end to end."""
        lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        users = np.concatenate([part.users for part in parts])
        rows = np.concatenate([part.rows.view(_BYTES) for part in parts])
        return cls(users, lengths.cumsum(), rows.view(ENTRY))

    def take(self, users: Array) -> Entries:
        """Return some of the users."""
        offsets, places = take_ragged(self.offsets, users)
        return Entries(self.users[users], offsets, self.rows.view(_BYTES).take(places).view(ENTRY))

    def merged(self) -> Entries:
        """Sort each user's entries, and merge those that agree in time, item and kind.

        The result is the same whether a user's events are merged at once or in pieces.
        """
        offsets, rows = _merge(self.offsets, self.rows)
        heavy = np.flatnonzero(np.diff(offsets) > MAX_TIMED)
        for user in heavy:
            _move_to_last_time(rows[offsets[user] : offsets[user + 1] - MAX_TIMED])
        return Entries(self.users, *(_merge(offsets, rows) if len(heavy) else (offsets, rows)))


def _move_to_last_time(rows: Array) -> None:
    groups = np.unique(rows["key"] ^ rows["kind"], return_inverse=True)[1]
    latest = np.zeros(len(rows), np.uint32)
    np.maximum.at(latest, groups, rows["time"])
    rows["time"] = latest[groups]


@compiled
def _merge(offsets: Array, rows: Array) -> tuple[Array, Array]:
    order = np.empty(len(rows), np.uint64)
    for entry, row in enumerate(rows):
        tie_break = np.uint64((row.key ^ row.key >> 32) & 0xFFFFFFFC | row.kind)
        order[entry] = np.uint64(row.time) << np.uint64(32) | tie_break
    merged, ends, size = np.empty_like(rows), np.zeros_like(offsets), 0
    for user in range(len(offsets) - 1):
        start, previous = offsets[user], -1
        for entry in start + np.argsort(order[start : offsets[user + 1]], kind="mergesort"):
            row = rows[entry]
            if previous >= 0 and order[entry] == order[previous] and row.key == rows[previous].key:
                merged[size - 1].count += row.count
                merged[size - 1].value = max(merged[size - 1].value, row.value)
            else:
                merged[size], size = row, size + 1
            previous = entry
        ends[user + 1] = size
    return ends, merged[:size]
