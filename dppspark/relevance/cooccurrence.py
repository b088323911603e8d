"""Each item's neighbours: the items that occur with it in users' histories, counted on every user.

Items are dealt into parts. Each history goes to the parts of its items, and a part counts the
neighbours of its own items, one item at a time. So no table of all pairs is ever held or shuffled.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.compiled import compiled, leaf
from dppspark.dpp.prefetch import prefetch
from dppspark.hashing import child_key, unit_interval
from dppspark.relevance.best import item_of, score_of, take_best_sums
from dppspark.relevance.entries import Entries
from dppspark.relevance.histories import Clock, Histories, Pairs
from dppspark.relevance.keys import ItemKeys
from dppspark.relevance.neighbour_table import NeighbourTable
from dppspark.relevance.past import Past
from dppspark.slates.lists import longest

MAX_SEQUENCE = 2_000  # a user's latest items, which bounds a bot
MAX_USERS = 10_000  # a hashed sample of an item's users, which bounds a best-seller
MAX_NEIGHBOURS = 100
_TABLE_ENTRIES = 6_000_000  # in all, or four for each item if that is more
_PART_ENTRIES = 25_000_000  # about 400 MB on a worker
_UNIT = 2**12
_SCALE_UNIT = 2**19  # so that a weight times a scale fits 32 bits


class Sequences(NamedTuple):
    """Lists of items that count as occurring together. `weights` from 0 to 1 are for neighbours."""

    items: Ragged
    weights: Array
    keys: Array  # (lists,) of their users


@dataclass(frozen=True)
class Counting:
    """How pairs are counted: `similarity(i, j) = sum(weights) * anchor_scale[i] * scale[j]`.

    Attributes:
        sequences: Makes the lists from a batch of histories.
        window: The weight of a neighbour at each distance from -w to w, from 0 to 1.
    """

    sequences: Callable[[Histories], Sequences]
    window: Array
    anchor_scale: Array
    scale: Array


class _Shared(NamedTuple):
    counting: Counting
    keys: ItemKeys
    clock: Clock
    parts: int
    users: Array
    quotas: Array


class _Message(NamedTuple):
    lengths: Array
    items: Array
    weights: Array
    anchors: Array  # marks the entries whose neighbours the part counts


def count_neighbours(past: Past, counting: Counting) -> NeighbourTable:
    """Return each item's most similar items."""
    users, parts = past.likers[-1].copy(), _parts(past)
    shared = _Shared(counting, past.items.keys, past.clock, parts, users, _quotas(users))
    return NeighbourTable.from_parts(len(users), past.log.exchange(_send, _receive, shared, parts))


def latest_likes(users: Histories) -> Pairs:
    """Return each user's latest `MAX_SEQUENCE` liked items."""
    items = users.liked.items
    if np.diff(items.offsets).max(initial=0) <= MAX_SEQUENCE:
        return users.liked
    later = items.offsets[1:][items.owners()] - np.arange(len(items.values))
    return users.liked.where(later <= MAX_SEQUENCE)


def _parts(past: Past) -> int:
    """A list of n items goes to at most n parts, so parts only get smaller once there are more."""
    likes = float(past.likers[-1].sum(dtype=np.float64))
    if likes <= _PART_ENTRIES:
        return min(past.log.cores, int(likes) // 500_000 + 1)
    typical_length = 3 * likes / past.census.users  # the list of an entry is longer than the mean
    return max(past.log.cores, round(typical_length * likes / _PART_ENTRIES))


def _quotas(users: Array) -> Array:
    """Share out the table's room. An item with more users has more neighbours worth keeping."""
    room, roots = max(_TABLE_ENTRIES, 4 * len(users)), np.sqrt(users)
    scale = float(MAX_NEIGHBOURS)
    while (quotas := np.minimum(np.ceil(scale * roots), MAX_NEIGHBOURS)).sum() > room:
        scale *= 0.8
    return quotas.astype(np.int32)


def _send(shared: _Shared, batches: Iterable[Entries]) -> Iterator[tuple[int, _Message]]:
    for entries in batches:
        sequences = shared.counting.sequences(Histories.decode(entries, shared.keys, shared.clock))
        lists, weights = sequences.items, np.rint(sequences.weights * _UNIT).astype(np.uint16)
        sampled = _sampled(lists, sequences.keys.view(np.uint64), shared.users)
        parts = np.where(sampled, lists.values % shared.parts, -1)
        for part, chosen in enumerate(_lists_by_part(lists, parts, shared.parts)):
            yield part, _message(lists, weights, parts, part, chosen)


def _lists_by_part(lists: Ragged, parts: Array, count: int) -> list[Array]:
    size = len(lists.offsets)
    pairs = _distinct_pairs(lists, parts, count)
    pairs.sort()
    return [
        own % size for own in np.split(pairs, np.searchsorted(pairs, np.arange(1, count) * size))
    ]


@compiled
def _distinct_pairs(lists: Ragged, parts: Array, count: int) -> Array:
    """Return `part * len(offsets) + list`, once for each part that a list has an entry of."""
    pairs, latest, size = np.empty(len(parts) + 1, np.int64), np.full(count + 1, -1), 0
    for owner in range(len(lists.offsets) - 1):
        for part in parts[lists.offsets[owner] : lists.offsets[owner + 1]]:
            pairs[size] = part * len(lists.offsets) + owner
            size, latest[part] = size + ((latest[part] != owner) & (part >= 0)), owner
    return pairs[:size]


@compiled
def _message(lists: Ragged, weights: Array, parts: Array, part: int, chosen: Array) -> _Message:
    lengths = (lists.offsets[chosen + 1] - lists.offsets[chosen]).astype(np.int32)
    total, size = lengths.sum(), 0
    items, anchors = np.empty(total, np.int32), np.empty(total, np.bool_)
    taken = np.empty(total, np.uint16)
    for owner in chosen:
        for entry in range(lists.offsets[owner], lists.offsets[owner + 1]):
            items[size], taken[size] = lists.values[entry], weights[entry]
            anchors[size], size = parts[entry] == part, size + 1
    return _Message(lengths, items, taken, anchors)


@compiled
def _sampled(lists: Ragged, keys: Array, users: Array) -> Array:
    """Mark the entries that count toward their own item's neighbours."""
    sampled = np.zeros(len(lists.values), np.bool_)
    for owner, key in enumerate(keys):
        start, end = lists.offsets[owner], lists.offsets[owner + 1]
        for entry in range(start, end if end - start > 1 else start):
            item = lists.values[entry]
            sampled[entry] = unit_interval(child_key(key, item)) * users[item] < MAX_USERS
    return sampled


def _receive(shared: _Shared, part: int, messages: Iterable[_Message]) -> tuple[Array, ...]:
    message = _Message(*map(np.concatenate, zip(*messages, strict=True)))
    counting, own = shared.counting, np.arange(part, len(shared.quotas), shared.parts)
    window = np.rint(counting.window * _UNIT).astype(np.int64)
    places, spans = _occurrences(message, len(window) // 2)
    places.sort()
    offsets = np.append(np.searchsorted(places, own << 32), len(places))
    unit = _SCALE_UNIT / counting.scale.max()
    weights = np.rint(counting.scale * unit).astype(np.uint32)[message.items]
    weights *= message.weights
    lengths, items, sums = _best_neighbours(
        message._replace(weights=weights), offsets, places, spans, own, shared.quotas, window
    )
    unsampled = np.maximum(shared.users[own] / MAX_USERS, 1) / (_UNIT**2 * unit)
    scales = np.repeat(counting.anchor_scale[own] * unsampled, lengths).astype(np.float32)
    return own, lengths, items, sums * scales


@compiled
def _occurrences(message: _Message, reach: int) -> tuple[Array, Array]:
    """Return `item << 32 | entry` for each anchor, and how far each entry reaches back and on."""
    places = np.empty(message.anchors.sum() + 1, np.int64)
    spans, start, size = np.empty((len(message.items), 2), np.uint8), 0, 0
    for length in message.lengths:
        for step in range(length):
            entry = start + step
            spans[entry, 0], spans[entry, 1] = min(step, reach), min(length - 1 - step, reach)
            places[size] = np.int64(message.items[entry]) << 32 | entry
            size += message.anchors[entry]
        start += length
    return places[:size], spans


@compiled
def _best_neighbours(
    message: _Message,
    offsets: Array,
    places: Array,
    spans: Array,
    anchors: Array,
    quotas: Array,
    window: Array,
) -> tuple[Array, Array, Array]:
    """Sum each anchor's neighbours, and keep its quota of the best. Ties go to the lower item."""
    sums, most = np.zeros(len(quotas), np.int64), longest(offsets) * len(window)
    met, amounts = np.empty(most, np.uint32), np.empty(most, np.int64)
    every = np.arange(min(len(quotas), most)).astype(np.uint32)
    lengths, room, size = np.zeros(len(anchors), np.int32), quotas[anchors].sum(), 0
    items, values = np.empty(room, np.int32), np.empty(room, np.float32)
    ranks, best = np.empty(4 * MAX_NEIGHBOURS + 32, np.int64), np.empty(MAX_NEIGHBOURS, np.int64)
    for number, anchor in enumerate(anchors):
        count = _gather(message, places, spans, offsets[number : number + 2], window, met, amounts)
        for entry in range(count):  # a loop of its own, so that its waits for memory overlap
            sums[met[entry]] += amounts[entry]
        sums[anchor], quota = 0, quotas[anchor]
        touched = met[:count] if count < len(sums) else every
        lengths[number] = take_best_sums(sums, touched, ranks[: 4 * quota + 32], best[:quota])
        for rank in best[: lengths[number]]:
            items[size], values[size], size = item_of(rank), score_of(rank), size + 1
    return lengths, items[:size], values[:size]


@leaf
def _gather(
    message: _Message,
    places: Array,
    spans: Array,
    bounds: Array,
    window: Array,
    met: Array,
    amounts: Array,
) -> int:
    """List the items around the places within `bounds`, and their weights. Return how many."""
    count = 0
    for slot in range(bounds[0], bounds[1]):
        _fetch_ahead(message, places, spans, slot)
        place = np.uint32(places[slot])
        start, end = np.int64(place) - spans[place, 0], np.int64(place) + spans[place, 1] + 1
        near, weights = message.items[start:end], message.weights[start:end]
        factors = window[len(window) // 2 - spans[place, 0] :]
        items, products = met[count:], amounts[count:]
        for step in range(len(near)):
            items[step], products[step] = near[step], weights[step] * factors[step]
        count += len(near)
    return count


@leaf
def _fetch_ahead(message: _Message, places: Array, spans: Array, slot: int) -> None:
    prefetch(spans, 2 * np.int64(np.uint32(places[min(slot + 12, len(places) - 1)])))
    place = np.int64(np.uint32(places[min(slot + 6, len(places) - 1)]))
    for entry in range(place - spans[place, 0], place + spans[place, 1] + 16, 16):  # by cache line
        prefetch(message.items, entry)
        prefetch(message.weights, entry)
