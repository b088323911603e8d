"""A table of each item's neighbours, and its products with users' profiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, Ragged, plain, take_ragged
from dppspark.compiled import compiled, leaf, view
from dppspark.dpp.prefetch import prefetch
from dppspark.hashing import child_key, unit_interval
from dppspark.relevance.best import item_of, rank_of, select_best
from dppspark.relevance.histories import Profiles
from dppspark.relevance.pool import Pool, is_open, mark, take
from dppspark.slates.lists import longest

_NO_KEYS = np.empty(0, np.int64)
_NO_BOOST = np.empty(0, np.float32)
_NEAREST = 15
_HINTS = np.uint32(2**14)


class NeighbourTable(NamedTuple):
    """Each item's neighbours, and a similarity beside each."""

    neighbours: Ragged
    similarities: Array

    @classmethod
    def from_parts(cls, size: int, parts: Sequence[tuple]) -> NeighbourTable:
        """Assemble parts of (items, how many neighbours each has, those, their similarities)."""
        lengths = np.zeros(size, np.int64)
        for items, counts, *_ in parts:
            lengths[items] = counts
        lists = Ragged.from_lengths(lengths, np.empty(lengths.sum(), np.int32))
        table = cls(lists, np.empty(lengths.sum(), np.float32))
        for items, _, neighbours, similarities in parts:
            _place(
                table,
                plain(items, np.int64),
                plain(neighbours, np.int32),
                plain(similarities, np.float32),
            )
        return table

    def sums(self, profiles: Profiles, lists: Ragged, size: int) -> Array:
        """Return (profile columns, listed items): similarities summed over the user's profile."""
        return _sums(self, profiles, lists, size)

    def normalised(self, users: Array) -> NeighbourTable:
        """Scale the table so that a row sums to 1, on average over the items' `users`."""
        filled = np.flatnonzero(np.diff(self.neighbours.offsets))
        rows = np.add.reduceat(self.similarities, self.neighbours.offsets[filled])
        mean = rows.astype(np.float64) @ users[filled] / max(users.sum(), 1)
        return self._replace(similarities=self.similarities / np.float32(mean or 1))

    def by_best_of_row(self) -> NeighbourTable:
        """Scale each row so that its largest similarity is 1."""
        owners, best = self.neighbours.owners(), np.zeros(len(self.neighbours.offsets), np.float32)
        np.maximum.at(best, owners, self.similarities)
        return self._replace(similarities=self.similarities / best[owners])

    def retrieve(
        self,
        items: Ragged,
        weights: Array,
        pool: Pool,
        count: int,
        boost: Array = _NO_BOOST,
        keys: Array = _NO_KEYS,
    ) -> None:
        """Add each user's `count` open items with the highest summed similarity, times `boost`.

        With `keys`, each sum is also shaken by its user's key, so that like users get other items.
        """
        if count:
            weights, keys = plain(weights, np.float32), keys.view(np.uint64)
            _retrieve(self, items, weights, boost, pool, count, keys)

    def strongest(self, items: Array, weights: Array, item: int) -> int:
        """Return the one of `items` that adds most to the sum of `item`, or -1.

        It must also be among the nearest to `item`, since a best-seller is near to everything.
        """
        own = slice(*self.neighbours.offsets[item : item + 2])
        nearest = self.neighbours.values[own][np.argsort(-self.similarities[own])[:_NEAREST]]
        weights = weights * np.isin(items, nearest)
        offsets, places = take_ragged(self.neighbours.offsets, items)
        owners = np.repeat(np.arange(len(items)), np.diff(offsets))
        is_wanted = self.neighbours.values[places] == item
        parts = self.similarities[places] * weights[owners] * is_wanted
        return int(items[owners[parts.argmax()]]) if parts.max(initial=0) > 0 else -1


@compiled
def _place(table: NeighbourTable, items: Array, neighbours: Array, similarities: Array) -> None:
    """Write the rows of some items, which are given end to end."""
    given, offsets = 0, table.neighbours.offsets
    for item in items:
        for entry in range(offsets[item], offsets[item + 1]):
            table.neighbours.values[entry] = neighbours[given]
            table.similarities[entry], given = similarities[given], given + 1


@view
def _row(table: NeighbourTable, item: int) -> tuple[Array, Array]:
    start, end = table.neighbours.offsets[item], table.neighbours.offsets[item + 1]
    return table.neighbours.values[start:end], table.similarities[start:end]


@leaf
def _fetch_rows(table: NeighbourTable, items: Array) -> None:
    for item in items:
        start, end = table.neighbours.offsets[item], table.neighbours.offsets[item + 1]
        for entry in range(start, min(end, start + 112), 16):  # by cache line
            prefetch(table.neighbours.values, entry)
            prefetch(table.similarities, entry)


class _Listed(NamedTuple):
    """One user's listed items, and their sums."""

    rows: Array  # (catalogue,) an item's row of `sums`, or 0
    hints: Array  # by the low bits of an item, whether it may have one; small, to stay in the cache
    sums: Array  # (rows, 4)
    hits: Array


@compiled
def _sums(table: NeighbourTable, profiles: Profiles, lists: Ragged, size: int) -> Array:
    sums = np.empty((4, len(lists.values)), np.float32)
    own = np.zeros((longest(lists.offsets) + 1, 4), np.float32)
    rows, hints = np.zeros(size, np.uint32), np.zeros(_HINTS, np.uint8)
    listed = _Listed(rows, hints, own, np.empty(size + 1, np.uint32))
    for user in range(len(lists.offsets) - 1):
        start, end = lists.offsets[user], lists.offsets[user + 1]
        _sum_for_user(table, profiles, user, lists.values[start:end], listed, sums[:, start:end])
    return sums


@leaf
def _sum_for_user(
    table: NeighbourTable, profiles: Profiles, user: int, items: Array, listed: _Listed, out: Array
) -> None:
    (rows, hints, sums, _), (first, last) = listed, profiles.items.offsets[user : user + 2]
    _fetch_rows(table, profiles.items.values[first:last])
    for slot in range(len(items)):
        item = np.uint32(items[slot])  # unsigned indices, since signed ones cost a check
        rows[item], hints[item % _HINTS] = slot + 1, 1
    for entry in range(first, last):
        _add_listed(table, profiles.items.values[entry], profiles.weights[entry], listed)
    for slot in range(len(items)):
        for column in range(4):
            out[column, slot] = sums[rows[np.uint32(items[slot])], column]
    for slot in range(len(items)):
        item = np.uint32(items[slot])
        rows[item] = hints[item % _HINTS] = 0
        for column in range(4):
            sums[slot + 1, column] = 0


@leaf
def _add_listed(table: NeighbourTable, item: int, weights: Array, listed: _Listed) -> None:
    """Add an item's weighted similarities to the sums of those neighbours that are listed."""
    (near, similarities), (rows, hints, sums, hits) = _row(table, item), listed
    count = np.uint64(0)
    for entry in range(len(near)):
        hits[count], count = entry, count + hints[np.uint32(near[entry]) % _HINTS]
    a, b, c, d = weights[0], weights[1], weights[2], weights[3]
    for entry in hits[:count]:
        row, similarity = rows[np.uint32(near[entry])], similarities[entry]
        sums[row, 0], sums[row, 1] = sums[row, 0] + a * similarity, sums[row, 1] + b * similarity
        sums[row, 2], sums[row, 3] = sums[row, 2] + c * similarity, sums[row, 3] + d * similarity


@leaf
def _most_entries(table: NeighbourTable, items: Ragged) -> int:
    """Return the largest sum, over one list of items, of the lengths of their rows."""
    most, offsets = 0, table.neighbours.offsets
    for user in range(len(items.offsets) - 1):
        total = 0
        for item in items.values[items.offsets[user] : items.offsets[user + 1]]:
            total += offsets[item + 1] - offsets[item]
        most = max(most, total)
    return most


@compiled
def _retrieve(
    table: NeighbourTable,
    items: Ragged,
    weights: Array,
    boost: Array,
    pool: Pool,
    count: int,
    keys: Array,
) -> None:
    room = _most_entries(table, items) + 1
    sums, touched = np.zeros(len(pool.closed), np.float32), np.empty(room, np.uint32)
    ranks, best = np.empty(room, np.int64), np.empty(count, np.int64)
    for user in range(len(pool.sizes)):
        own = slice(items.offsets[user], items.offsets[user + 1])
        met, found = _add_rows(table, items.values[own], weights[own], sums, touched), np.uint64(0)
        mark(pool, user, True)
        for item in touched[:met]:
            score, sums[item] = sums[item] * boost[item] if len(boost) else sums[item], 0
            if len(keys):
                score *= np.float32(1 + unit_interval(child_key(keys[user], item)))
            ranks[found] = rank_of(score, item)
            found += np.uint64((score > 0) & is_open(pool, user, item))
        for rank in best[: select_best(ranks[:found], best)]:
            take(pool, user, item_of(rank))
        mark(pool, user, False)


@leaf
def _add_rows(table: NeighbourTable, items: Array, weights: Array, sums: Array, met: Array) -> int:
    """Add up the weighted rows of some items. List the neighbours met, and return their number."""
    _fetch_rows(table, items)
    count = np.uint64(0)
    for own in range(len(items)):
        (near, similarities), weight = _row(table, items[own]), weights[own]
        for entry in range(len(near) if abs(weight) >= 1e-4 else 0):
            met[count] = item = np.uint32(near[entry])
            count += np.uint64(sums[item] == 0)
            sums[item] += weight * similarities[entry]
    return np.int64(count)  # type: ignore[return-value]
