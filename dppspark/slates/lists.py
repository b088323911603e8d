"""Many users' candidates as flat arrays: in canonical order, and standardised (compiled)."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.compiled import compiled, leaf, view

# Candidates that cannot be used come with one of these in place of a catalogue row.
NULL_ITEM, UNKNOWN_ITEM, INELIGIBLE = -1, -2, -3
DROP_REASONS = (
    "null_item",
    "unknown_item",
    "ineligible",
    "trimmed",
    "no_score",
    "repeated",
    "excluded",
)
_NO_SCORE, _REPEATED, _EXCLUDED = 4, 5, 6


class Lists(NamedTuple):
    """User u's candidates are `rows[offsets[u]:offsets[u + 1]]`, ascending and distinct."""

    offsets: Array  # (users + 1,)
    rows: Array  # (total,) catalogue rows
    raw: Array  # (components, total) the scores as they came; -inf if missing
    scores: Array  # (components, total) what `standardise` wrote
    scored: Array  # (users, components) whether the component scored any of the user's candidates
    spreads: Array  # (users, components) the standard deviations that were divided by

    @classmethod
    def of(cls, offsets: Array, rows: Array, raw: Array) -> Lists:
        """Return lists that have yet to be standardised."""
        shape = len(offsets) - 1, len(raw)
        return cls(offsets, rows, raw, np.empty_like(raw), np.zeros(shape, bool), np.zeros(shape))


@view
def candidates_of(lists: Lists, user: int) -> Array:
    """Return a user's rows."""
    return lists.rows[lists.offsets[user] : lists.offsets[user + 1]]


@leaf
def find(rows: Array, start: int, end: int, row: int) -> int:
    """Return the index of `row` in the ascending `rows[start:end]`, or -1."""
    low, high = start, end
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low if low < end and rows[low] == row else -1


@leaf
def rule_out(rows: Array, values: Array, taken: Array) -> None:
    """Set to -inf the `values` of those ascending `rows` that are `taken`."""
    for row in taken:
        item = find(rows, 0, len(rows), row)
        if item >= 0:
            values[item] = -np.inf


@leaf
def _radix_pass(keys: Array, shift: int, buckets: Array, ordered: Array) -> None:
    for digit in range(256):
        buckets[digit] = 0
    for i in range(len(keys)):
        buckets[keys[i] >> shift & 255] += 1
    before = 0
    for digit in range(256):
        buckets[digit], before = before, before + buckets[digit]
    for i in range(len(keys)):
        digit = keys[i] >> shift & 255
        ordered[buckets[digit]] = keys[i]
        buckets[digit] += 1


@leaf
def _radix_sort(keys: Array, count: int, buckets: Array) -> int:
    """Sort `keys[0, :count]` by their high halves. Return the row of `keys` with the result."""
    bits, falls, side = 0, 0, 0
    for i in range(count - 1):
        bits |= keys[0, i] | keys[0, i + 1]
        falls += keys[0, i] > keys[0, i + 1]
    for shift in range(32, 64 if falls else 0, 8):
        if bits >> shift:
            _radix_pass(keys[side, :count], shift, buckets, keys[1 - side])
            side = 1 - side
    return side


@leaf
def _usable(rows: Array, scores: Array, start: int, keys: Array, drops: Array) -> int:
    """Write `row << 32 | index` for each candidate with an item and a score; return how many."""
    first, doubtful = scores[0, start:], 0
    for i in range(len(rows)):
        keys[i] = np.int64(rows[i]) << 32 | i
        doubtful += (rows[i] < 0) | (not abs(first[i]) < np.inf)
    if doubtful == 0:
        return len(rows)
    count = 0
    for i in range(len(rows)):
        scored = False
        for component in range(len(scores)):
            scored |= abs(scores[component, start + i]) < np.inf
        if rows[i] >= 0 and scored:
            keys[count], count = keys[i], count + 1
        else:
            drops[_NO_SCORE if rows[i] >= 0 else -1 - rows[i]] += 1
    return count


@leaf
def _merge(keys: Array, scores: Array, rows: Array, merged: Array) -> int:
    """Write the rows and scores of sorted keys, with a repeated row's best. Return how many."""
    count, previous, best = np.uint64(0), -1, -np.inf
    for i in range(len(keys)):
        row, score = keys[i] >> 32, scores[keys[i] & 0xFFFFFFFF]
        score = score if abs(score) < np.inf else -np.inf
        if row == previous:
            best = merged[count - np.uint64(1)] = max(best, score)
        else:
            rows[count], merged[count] = row, score
            count, previous, best = count + np.uint64(1), row, score
    return np.int64(count)  # type: ignore[return-value]


@leaf
def _exclude(lists: Lists, start: int, end: int, excluded: Array, marks: Array) -> int:
    """Remove the `excluded` rows from one list, and return its new end."""
    for entry in range(end - start):
        marks[entry] = 0
    for row in excluded:
        entry = find(lists.rows, start, end, row)
        if entry >= 0:
            marks[entry - start] = 1
    kept = start
    for entry in range(start, end):
        lists.rows[kept] = lists.rows[entry]
        for component in range(len(lists.raw)):
            lists.raw[component, kept] = lists.raw[component, entry]
        kept += 1 - marks[entry - start]
    return kept


@compiled
def _clean(raw: Ragged, scores: Array, excluded: Ragged, lists: Lists, drops: Array) -> None:
    keys, buckets = np.empty((2, longest(raw.offsets)), np.int64), np.empty(256, np.uint32)
    for user in range(len(drops)):
        source, start = raw.offsets[user], lists.offsets[user]
        rows, kept = raw.values[source : raw.offsets[user + 1]], lists.rows[start:]
        count = _usable(rows, scores, source, keys[0], drops[user])
        ordered, end = keys[_radix_sort(keys, count, buckets), :count], start
        for component in range(len(scores)):
            given, best = scores[component, source:], lists.raw[component, start:]
            end = start + _merge(ordered, given, kept, best)
        merged = end
        banned = excluded.values[excluded.offsets[user] : excluded.offsets[user + 1]]
        if len(banned):
            end = _exclude(lists, start, merged, banned, keys[0])
        drops[user, _REPEATED], drops[user, _EXCLUDED] = start + count - merged, merged - end
        lists.offsets[user + 1] = end


def clean(raw: Ragged, scores: Array, excluded: Ragged | None = None) -> tuple[Lists, Array]:
    """Sort and merge candidates. Return them, and each user's count of every `DROP_REASONS`.

    `scores` is float64, (components, total). One that is not finite is missing, and becomes -inf.
    """
    users = len(raw.offsets) - 1
    lists = Lists.of(np.zeros_like(raw.offsets), np.empty_like(raw.values), np.empty_like(scores))
    drops = np.zeros((users, len(DROP_REASONS)), np.int32)
    _clean(raw, scores, excluded or Ragged.empty(users), lists, drops)
    if (total := lists.offsets[-1]) < len(raw.values):
        lists = Lists.of(lists.offsets, lists.rows[:total], lists.raw[:, :total].copy())
    return lists, drops


def standardise(lists: Lists, values: Array | None = None) -> None:
    """Write each user's z-scores of `values`, or of the raw scores, for each component."""
    _standardise_all(lists, lists.raw if values is None else values)


@compiled
def _standardise_all(lists: Lists, values: Array) -> None:
    for user in range(len(lists.scored)):
        own = slice(lists.offsets[user], lists.offsets[user + 1])
        for component in range(len(values)):
            found = _standardise(values[component, own], lists.scores[component, own])
            lists.scored[user, component], lists.spreads[user, component] = found


@leaf
def _standardise(values: Array, scores: Array) -> tuple[bool, float]:
    """Write z-scores; a missing value gets the lowest. Return whether any was there, and the sd."""
    low, high, count = np.inf, -np.inf, 0
    for i in range(len(values)):
        there = values[i] > -np.inf
        low, high = min(low, values[i] if there else np.inf), max(high, values[i])
        count += there
    # On a range of 0 to 1, no square overflows and equal scores stay exactly equal.
    unit = 0.5 / (high / 2 - low / 2) if high / 2 - low / 2 > 1e-300 else 0.0
    total = squares = 0.0
    for i in range(len(values)):
        value = (values[i] / 2 - low / 2) * (2 * unit) if values[i] > -np.inf else 0.0
        scores[i], total, squares = value, total + value, squares + value * value
    mean = total / max(count, 1)
    scale = 1 / np.sqrt(squares / count - mean * mean) if unit else 0.0
    for i in range(len(scores)):
        scores[i] = (scores[i] - mean) * scale
    return count > 0, 1 / (scale * unit) if unit else 0.0


@leaf
def blend_scores(lists: Lists, user: int, weights: Array, blended: Array) -> None:
    """Write the weighted sum of a user's standardised scores."""
    for item in range(len(blended)):
        blended[item] = 0.0
    for component in range(len(weights)):
        scores, weight = lists.scores[component, lists.offsets[user] :], weights[component]
        for item in range(len(blended)):
            blended[item] += weight * scores[item]


@leaf
def longest(offsets: Array) -> int:
    """Return the length of the longest of some lists."""
    most = 0
    for index in range(len(offsets) - 1):
        most = max(most, offsets[index + 1] - offsets[index])
    return most
