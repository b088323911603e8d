"""The first pass over a log: which items it has, when they appeared, and how large it is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dppspark.arrays import Array
from dppspark.relevance.entries import DISLIKE, LIKE, SKIP, UNDATED, Entries
from dppspark.relevance.histories import DAY, HOUR, Clock
from dppspark.relevance.log import Log

_SUMS = ("users", "entries", "likes", "dislikes", "skips", "dated_likes", "like_times")
_FIELDS = {**dict.fromkeys(_SUMS, np.add), "first": np.minimum, "last": np.maximum}
_FIELDS |= {"first_dated": np.minimum}
_NEVER = 2**40
_LONGEST_HORIZON_DAYS = 14

_Columns = dict[str, Array]


@dataclass(frozen=True)
class Census:
    """Totals over the log, and arrays for its most active items, in order of their `keys`.

    Attributes:
        items: How many there are, kept or not.
        entries: How many `Entries` rows there are.
        first_seen: The time of each item's first event, on `clock`.
        clock: Set just after the last event, with the horizon that suits the log.
    """

    users: int
    items: int
    entries: int
    likes: int
    dislikes: int
    skips: int
    keys: Array
    item_likes: Array
    first_seen: Array
    clock: Clock


def take_census(log: Log, most_items: int) -> Census | None:
    """Count a log, or return None if it is empty. No more than about `most_items` are collected."""
    parts = log.exchange(_send, _receive, (log.cores, most_items), log.cores)
    if not parts:
        return None
    totals, tables = zip(*parts, strict=True)
    total: dict[str, Any] = {name: sum(part[name] for part in totals) for name in totals[0]}
    items = _most_active(_joined(tables), most_items)
    last, first = int(items["last"].max()), int(items["first_dated"].min())
    start = first - DAY if last > UNDATED else UNDATED
    clock = Clock(0, 0, start)
    clock = clock._replace(now=int(clock.times(np.array([last]))[0]) + 1)
    first_seen = clock.times(items["first"])
    horizon = _horizon(items, clock.now - first) if last > UNDATED else HOUR
    return Census(
        **total,
        keys=items["key"],
        item_likes=items["likes"],
        first_seen=first_seen,
        clock=clock._replace(horizon=horizon),
    )


def _horizon(items: _Columns, span: int) -> int:
    """Return half the usual age of an item when it is liked: a day for news, weeks for a shop.

    It is in whole days, so that each window starts at the same hour, unless the log is too short.
    """
    liked = items["dated_likes"] > 0
    if not liked.any():
        return DAY
    likes = items["dated_likes"][liked]
    ages = items["like_times"][liked] / likes - items["first_dated"][liked]
    order = np.argsort(ages, kind="stable")
    median = ages[order][np.searchsorted(likes[order].cumsum(), likes.sum() / 2)]
    days = np.clip(round(median / 2 / DAY), 1, _LONGEST_HORIZON_DAYS)
    return int(min(days * DAY, span // 4 // DAY * DAY or max(span // 4, 1)))


def _send(shared: tuple[int, int], batches: Iterable[Entries]) -> Iterator[tuple[int, _Columns]]:
    table = _by_key(map(_entry_table, batches))
    for part in range(shared[0]) if table else ():
        own = np.flatnonzero(table["key"] % shared[0] == part)
        yield part, {name: column[own] for name, column in table.items()}


def _receive(
    shared: tuple[int, int], part: int, tables: Iterable[_Columns]
) -> tuple[dict, _Columns]:
    table, (parts, most_items) = _by_key(tables), shared
    totals = {name: int(table[name].sum()) for name in _SUMS[:5]} | {"items": len(table["key"])}
    return totals, _most_active(table, 2 * most_items // parts + 1_000)


def _entry_table(entries: Entries) -> _Columns:
    rows = entries.rows
    times, is_like = rows["time"].astype(np.int64), rows["kind"] == LIKE
    dated_like, starts = is_like & (times > UNDATED), np.zeros(len(rows), bool)
    starts[entries.offsets[:-1]] = True
    sums = starts, np.ones(len(rows), bool), is_like * rows["count"], rows["kind"] == DISLIKE
    columns = *sums, rows["kind"] == SKIP, dated_like, dated_like * times, times, times
    table = dict(zip(_FIELDS, (*columns, np.where(times > UNDATED, times, _NEVER)), strict=True))
    return {"key": rows["key"], **table}


def _by_key(tables: Iterable[_Columns]) -> _Columns:
    """Merge rows of equal key, in bounded memory."""
    waiting: list[_Columns] = []
    for table in tables:
        waiting.append(_merged(table))
        if sum(len(part["key"]) for part in waiting) > 2 * len(waiting[0]["key"]) + 2**19:
            waiting = [_merged(_joined(waiting))]
    return _merged(_joined(waiting)) if waiting else {}


def _merged(table: _Columns) -> _Columns:
    keys, groups = np.unique(table["key"], return_inverse=True)
    merged = {"key": keys}
    for name, combine in _FIELDS.items():
        merged[name] = np.full(len(keys), _NEVER if combine is np.minimum else 0)
        combine.at(merged[name], groups, table[name].astype(np.int64, copy=False))
    return merged


def _joined(tables: list[_Columns] | tuple[_Columns, ...]) -> _Columns:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _activity(items: _Columns) -> Array:
    """Twice the likes are worth an event that is four weeks later."""
    return np.log2(1 + items["likes"]) + items["last"] / (28 * DAY)


def _most_active(items: _Columns, count: int) -> _Columns:
    """Keep the `count` most active, in order of their keys."""
    kept = np.argsort(items["key"])
    if len(kept) > count:
        kept = kept[np.sort(np.argsort(-_activity(items)[kept], kind="stable")[:count])]
    return {name: column[kept] for name, column in items.items()}
