"""A batch of users' histories as they stood at one moment, in the forms that components read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.compiled import compiled, leaf, step
from dppspark.relevance.entries import DISLIKE, LIKE, SKIP, UNDATED, Entries
from dppspark.relevance.keys import ItemKeys
from dppspark.slates.lists import longest

HOUR, DAY = 3_600, 86_400
PROFILE_ITEMS = 400
PROFILE_PARTS = ("long", "recent", "latest", "disliked")
LONG, RECENT, LATEST, DISLIKED = range(4)


class Clock(NamedTuple):
    """When a log is looked at, in Unix seconds.

    Attributes:
        now: Events from this time on are unknown.
        horizon: How far ahead to predict. Ages are measured in this unit.
        start: The time given to the latest undated event. Each earlier one is an hour before.
    """

    now: int
    horizon: int
    start: int

    def times(self, stored: Array) -> Array:
        """Return stored times on this clock."""
        return _on_clock(stored.astype(np.int64), self.start)

    def ages(self, times: Array) -> Array:
        """Return how many horizons ago `times` were."""
        return ((self.now - times) / self.horizon).astype(np.float32)

    def log_ages(self, times: Array) -> Array:
        """Return the logs of `ages`, smoothed. A time to come counts as now."""
        return np.log(self.ages(np.minimum(times, self.now)) + np.float32(0.02))


class Events(NamedTuple):
    """Each user's entries in order of time. `items.values` are positions among the item keys."""

    items: Ragged
    times: Array
    counts: Array
    values: Array
    kinds: Array

    def where(self, keep: Array) -> Events:
        """Return the entries that `keep` marks."""
        if keep.all():
            return self
        return Events(self.items.where(keep), *(column[keep] for column in self[1:]))


class Pairs(NamedTuple):
    """Each user's distinct items, in order of their `last` time.

    Attributes:
        occasions: How many different times the user had the item.
        counts: How many events that was.
        strengths: log2(1 + the sum of their values).
    """

    items: Ragged
    first: Array
    last: Array
    occasions: Array
    counts: Array
    strengths: Array

    def since_latest(self) -> Array:
        """Return the seconds from each pair's last time to its user's latest."""
        return self.last[self.items.offsets[1:][self.items.owners()] - 1] - self.last

    def where(self, keep: Array) -> Pairs:
        """Return the pairs that `keep` marks."""
        return Pairs(self.items.where(keep), *(column[keep] for column in self[1:]))


class Profiles(NamedTuple):
    """The items that describe each user's taste, with `weights` (entries, 4).

    The columns are LONG, RECENT, LATEST and DISLIKED. In the first three, dislikes are negative,
    and each column's sizes sum to about 1 for a user.
    """

    items: Ragged
    weights: Array


@dataclass(frozen=True)
class Histories:
    """What some `users` did before `clock.now`, among `size` items."""

    users: Array
    events: Events
    clock: Clock
    size: int

    @classmethod
    def decode(cls, entries: Entries, keys: ItemKeys, clock: Clock) -> Histories:
        """Unpack the entries before `clock.now`. Those of unknown items are dropped."""
        events = _unpack(entries.offsets, entries.rows, clock)
        found = keys.find(events.items.values)
        events = events._replace(items=events.items._replace(values=found))
        return cls(entries.users, events.where(found >= 0), clock, len(keys.keys))

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def likes(self) -> Events:
        """The events that show interest."""
        return self.events.where(self.events.kinds == LIKE)

    @cached_property
    def liked(self) -> Pairs:
        """The items that the users liked."""
        return _pairs(self.likes)

    @cached_property
    def disliked(self) -> Pairs:
        """The items that the users tried, with too low a value."""
        return _pairs(self.events.where(self.events.kinds == DISLIKE))

    @cached_property
    def skipped(self) -> Pairs:
        """The items that the users were shown, and did not click."""
        return _pairs(self.events.where(self.events.kinds == SKIP))

    @property
    def seen(self) -> Ragged:
        """The items that the users clicked, perhaps with repeats."""
        return self.events.items.where(self.events.kinds != SKIP)

    @cached_property
    def profiles(self) -> Profiles:
        """The latest likes and dislikes, weighted."""
        return _profiles(self.liked, self.disliked, self.clock.horizon)

    def find(self, items: Ragged, lists: Ragged) -> Array:
        """Return where each listed item is among its user's distinct `items`, or -1."""
        return _find(items, lists)

    def own_values(self, pairs: Pairs, table: Array, lists: Ragged) -> Array:
        """Return (columns, listed items) from a `table` with a row for each pair; else zeros."""
        padded = np.vstack([table, np.zeros(table.shape[1])], dtype=np.float32)
        return columns_at(padded, self.find(pairs.items, lists))


@compiled
def _unpack(offsets: Array, rows: Array, clock: Clock) -> Events:
    """Return the entries before `clock.now`, with keys in place of positions."""
    keys, times = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    counts, values = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    kinds, ends, size = np.empty(len(rows), np.uint8), np.zeros(len(offsets), np.int64), 0
    for user in range(len(offsets) - 1):
        for row in rows[offsets[user] : offsets[user + 1]]:
            keys[size] = row.key
            times[size] = _on_clock(np.int64(row.time), clock.start)
            kinds[size] = row.kind
            counts[size], values[size] = row.count, row.value
            size += times[size] < clock.now
        ends[user + 1] = size
    return Events(
        Ragged(ends, keys[:size]), times[:size], counts[:size], values[:size], kinds[:size]
    )


@compiled
def _on_clock(stored: Any, start: int) -> Any:
    return stored + (stored <= UNDATED) * (start + (stored - UNDATED) * HOUR - stored)


@compiled
def columns_at(table: Array, rows: Array) -> Array:
    """Return `table[rows].T`, a few rows at a time so that they stay in the cache."""
    taken = np.empty((table.shape[1], len(rows)), np.float32)
    for start in range(0, len(rows), 64):
        for column in range(table.shape[1]):
            for entry in range(start, min(start + 64, len(rows))):
                taken[column, entry] = table[rows[entry], column]
    return taken


@step
def _new_table(offsets: Array) -> Array:
    """Return a hash table for any one of some lists. Unlike one slot an item, it fits the cache."""
    size, needed = 1024, 4 * longest(offsets)
    while size < needed:
        size *= 2
    return np.full(size, -1, np.int32)


@leaf
def _place_of(table: Array, items: Array, start: int, end: int, item: int) -> int:
    """Return where the table points to `item` in `items[start:end]`, or where it should.

    A pointer outside that range is another user's, and counts as free.
    """
    place = item & len(table) - 1  # positions are in the order of hashes
    while start <= table[place] < end and items[table[place]] != item:
        place = place + 1 & len(table) - 1
    return place


@compiled
def _find(items: Ragged, wanted: Ragged) -> Array:
    table, found = _new_table(items.offsets), np.empty(len(wanted.values), np.int32)
    for user in range(len(items.offsets) - 1):
        start, end = items.offsets[user], items.offsets[user + 1]
        for entry in range(start, end):
            table[_place_of(table, items.values, start, end, items.values[entry])] = entry
        for entry in range(wanted.offsets[user], wanted.offsets[user + 1]):
            slot = table[_place_of(table, items.values, start, end, wanted.values[entry])]
            found[entry] = slot if slot >= start else -1
    return found


@compiled
def _pairs(events: Events) -> Pairs:
    """Walk each history backwards, so that an item is met first at its last time."""
    starts, total, table = events.items.offsets, len(events.times), _new_table(events.items.offsets)
    items, occasions = np.empty(total, np.int32), np.zeros(total, np.float32)
    first, last = np.empty(total, np.int64), np.empty(total, np.int64)
    counts, values = np.zeros(total, np.float32), np.zeros(total, np.float32)
    offsets, free = np.full(len(starts), total), total
    for user in range(len(starts) - 2, -1, -1):
        for entry in range(starts[user + 1] - 1, starts[user] - 1, -1):
            item = events.items.values[entry]
            place = _place_of(table, items, free, offsets[user + 1], item)
            if not free <= table[place] < offsets[user + 1]:
                free -= 1
                table[place], items[free], last[free] = free, item, events.times[entry]
            slot = table[place]
            first[slot] = events.times[entry]
            occasions[slot] += 1
            counts[slot] += events.counts[entry]
            values[slot] += events.counts[entry] * min(max(events.values[entry], 1e-3), 1e12)
        offsets[user] = free
    strengths = np.log2(np.float32(1) + values[free:])
    lists = Ragged(offsets - free, items[free:])
    return Pairs(lists, first[free:], last[free:], occasions[free:], counts[free:], strengths)


@compiled
def _profiles(liked: Pairs, disliked: Pairs, horizon: int) -> Profiles:
    """RECENT halves every half horizon before the user's latest event, and LATEST every item."""
    users, room = len(liked.items.offsets) - 1, len(liked.last) + len(disliked.last)
    offsets, items = np.zeros(users + 1, np.int64), np.empty(room, np.int32)
    weights = np.zeros((room, 4), np.float32)
    for user in range(users):
        like, dislike = liked.items.offsets[user + 1] - 1, disliked.items.offsets[user + 1] - 1
        likes, dislikes = liked.items.offsets[user], disliked.items.offsets[user]
        typical = liked.strengths[likes : like + 1].mean() if like >= likes else 1.0
        start = offsets[user]
        end = start + min(like + 1 - likes + dislike + 1 - dislikes, PROFILE_ITEMS)
        latest, totals = 0, np.zeros(3)
        for slot in range(start, end):
            if dislike < dislikes or (like >= likes and liked.last[like] >= disliked.last[dislike]):
                items[slot], time = liked.items.values[like], liked.last[like]
                weight, like = liked.strengths[like] / typical, like - 1
            else:
                items[slot], time = disliked.items.values[dislike], disliked.last[dislike]
                weight, dislike = -1.0, dislike - 1
            latest = time if slot == start else latest
            weights[slot, LONG], weights[slot, DISLIKED] = weight, weight < 0
            weights[slot, RECENT] = weight * np.exp2(max(2 * (time - latest) / horizon, -30))
            weights[slot, LATEST] = weight * np.exp2(max(start - slot, -30))
            for column in range(3):
                totals[column] += abs(weights[slot, column])
        for slot in range(start, end):
            for column in range(4):
                weights[slot, column] /= totals[column % 3]
        offsets[user + 1] = end
    return Profiles(Ragged(offsets, items[: offsets[-1]]), weights[: offsets[-1]])
