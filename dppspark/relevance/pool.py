"""The candidates of a batch of users, while components add to them."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, Ragged, plain
from dppspark.compiled import compiled, leaf


class Pool(NamedTuple):
    """User `u` has the candidates `items[u, :sizes[u]]`.

    Attributes:
        barred: The items that each user may not have.
        closed: (catalogue,) nonzero for an item that is not offered, or that `mark` has closed.
        allowed: Unless empty, whether each of the `user_kinds` may see each of the `item_kinds`.
    """

    items: Array
    sizes: Array
    barred: Ragged
    closed: Array
    allowed: Array = np.ones((0, 0), bool)
    user_kinds: Array = np.empty(0, np.int64)
    item_kinds: Array = np.empty(0, np.int32)

    @classmethod
    def empty(cls, offered: Array, barred: Ragged, room: int) -> Pool:
        """Make room for each user's candidates among the `offered` items, a mask."""
        users = len(barred.offsets) - 1
        items, sizes = np.empty((users, room), np.int32), np.zeros(users, np.int64)
        return cls(items, sizes, barred, plain(~offered, np.uint8))

    def within(self, items: Array) -> Pool:
        """Return a view to which only the `items` of a mask can be added."""
        return self._replace(closed=self.closed | ~items)

    def lists(self) -> Ragged:
        """Return the candidates."""
        filled = np.arange(self.items.shape[1]) < self.sizes[:, None]
        return Ragged.from_lengths(self.sizes, self.items[filled])

    def add(self, lists: Ragged, count: int | Array) -> None:
        """Add the first `count` items of each user's list that are open to them."""
        counts = np.zeros_like(self.sizes) + count
        _add(self, lists.offsets[:-1], lists.offsets[1:], lists.values, counts)

    def add_best(self, ranking: Array, count: int | Array) -> None:
        """Add the first `count` items of one `ranking` that are open to each user."""
        starts = np.zeros_like(self.sizes)
        _add(self, starts, starts + len(ranking), ranking, starts + count)


def ranked(scores: Array, offered: Array) -> Array:
    """Return the `offered` items by falling score, in single precision, and then by position."""
    items = np.flatnonzero(offered).astype(np.int32)
    bits = (np.float32(0) - scores[items].astype(np.float32)).view(np.int32).astype(np.int64)
    keys = (bits ^ bits >> 31 & 2**31 - 1) << 32 | items  # these sort several times as fast
    return np.sort(keys).astype(np.int32)


@compiled
def _add(pool: Pool, starts: Array, ends: Array, items: Array, counts: Array) -> None:
    for user in range(len(pool.sizes)):
        take_open(pool, user, items[starts[user] : ends[user]], counts[user])


@leaf
def take_open(pool: Pool, user: int, items: Array, count: int) -> None:
    """Give a user the first `count` of `items` that are open to them."""
    full = min(pool.sizes[user] + count, pool.items.shape[1])
    if pool.sizes[user] < full:
        mark(pool, user, True)
        for item in items:
            if is_open(pool, user, item):
                take(pool, user, item)
                if pool.sizes[user] == full:
                    break
        mark(pool, user, False)


@leaf
def is_open(pool: Pool, user: int, item: int) -> bool:
    """Say whether the user who is marked may get an item."""
    allowed = len(pool.allowed) == 0 or pool.allowed[pool.user_kinds[user], pool.item_kinds[item]]
    return allowed & (pool.closed[item] == 0)


@leaf
def mark(pool: Pool, user: int, closed: bool) -> None:
    """Close the items that a user may not have or already has, or open them again."""
    mark_barred(pool, user, closed)
    for slot in range(pool.sizes[user]):
        item = pool.items[user, slot]
        pool.closed[item] = pool.closed[item] & 1 | 2 * closed


@leaf
def mark_barred(pool: Pool, user: int, closed: bool) -> None:
    """Close the items that a user may not have, or open them again."""
    for entry in range(pool.barred.offsets[user], pool.barred.offsets[user + 1]):
        item = pool.barred.values[entry]
        pool.closed[item] = pool.closed[item] & 1 | 2 * closed


@leaf
def take(pool: Pool, user: int, item: int) -> None:
    """Give an open item to the user who is marked, if there is room."""
    if pool.sizes[user] < pool.items.shape[1]:
        pool.items[user, pool.sizes[user]], pool.closed[item] = item, 2
        pool.sizes[user] += 1
