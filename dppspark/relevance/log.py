"""All users' histories, and what learning may do with them, in memory or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from dppspark.arrays import Array
from dppspark.relevance.entries import Entries

type Send = Callable[[Any, Iterable[Entries]], Iterable[tuple[int, Any]]]
type Receive[T] = Callable[[Any, int, Iterable[Any]], T]

SMALL_LOG = 2_500_000
"""A log of up to this many entries fits in one process, and so does such a sample of users."""

BATCH_ENTRIES = 2**19
UNIT = 2**24
"""Sums count in these parts of 1, since a sum of integers does not depend on its order."""


class Log(Protocol):
    """Histories, wherever they are. Functions take `shared` as their first argument."""

    @property
    def cores(self) -> int:
        """How many parts can be worked on at once."""

    def exchange[T](self, send: Send, receive: Receive[T], shared: Any, parts: int) -> list[T]:
        """Run `send` on each share of the users, and then `receive` on each part's messages.

        `send` yields (part, message), and messages come in any order. The results are those of the
        parts that got a message, in order.
        """

    def collect[T](
        self, function: Callable[[Any, Entries], T], shared: Any, share: float
    ) -> list[T]:
        """Run `function` on batches of a hashed `share` of the users, in any order."""


@dataclass(frozen=True)
class LocalLog:
    """A `Log` in this process."""

    entries: Entries
    cores: int = 1

    def exchange[T](self, send: Send, receive: Receive[T], shared: Any, parts: int) -> list[T]:
        messages: dict[int, list[Any]] = {}
        for part, message in send(shared, in_batches(self.entries)):
            messages.setdefault(part, []).append(message)
        return [receive(shared, part, messages[part]) for part in sorted(messages)]

    def collect[T](
        self, function: Callable[[Any, Entries], T], shared: Any, share: float
    ) -> list[T]:
        chosen = self.entries
        if share < 1:
            chosen = chosen.take(np.flatnonzero(chosen.users % 2**20 < share * 2**20))
        return [function(shared, batch) for batch in in_batches(chosen)]


def in_batches(entries: Entries, rows: int = BATCH_ENTRIES, per_user: int = 0) -> Iterator[Entries]:
    """Cut users into batches of about `rows` entries, counting `per_user` more for each."""
    users, offsets = entries.users, entries.offsets
    labels = (offsets[:-1] + per_user * np.arange(len(users))) // rows
    for first, last in pairwise([*np.unique(labels, return_index=True)[1], len(users)]):
        own = offsets[first : last + 1]
        yield Entries(users[first:last], own - own[0], entries.rows[own[0] : own[-1]])


def sample_users(log: Log, share: float) -> Entries:
    """Return a hashed share of the users, in order of their keys."""
    entries = Entries.joined(log.collect(_as_they_are, None, share))
    return entries.take(np.argsort(entries.users))


def _as_they_are(shared: None, entries: Entries) -> Entries:
    return entries


def sum_over_users(
    log: Log, add: Callable[[Any, Entries, Array], None], shared: Any, shape: tuple[int, ...]
) -> Array:
    """Return float32 totals of a `shape`, to which `add` adds each batch of users, in `UNIT`s."""
    parts = min(shape[0], max(log.cores, shape[0] * shape[1] // 2**20))
    send, receive = partial(_send_totals, add, shape, parts), partial(_receive_totals, shape, parts)
    return np.concatenate(log.exchange(send, receive, shared, parts))


def _send_totals(
    add: Callable, shape: tuple[int, ...], parts: int, shared: Any, batches: Iterable[Entries]
) -> Iterator[tuple[int, tuple]]:
    """Send only the rows that are not 0, since one task meets little of a large catalogue."""
    totals = np.zeros(shape, np.int64)
    for batch in batches:
        add(shared, batch, totals)
    for part, rows in enumerate(np.array_split(totals, parts)):
        met = rows.any(axis=1)
        yield part, (met, rows[met])


def _receive_totals(
    shape: tuple[int, ...], parts: int, shared: Any, part: int, messages: Iterable[tuple]
) -> Array:
    size = shape[0] // parts + (part < shape[0] % parts)  # as `np.array_split` cuts
    totals = np.zeros((size, shape[1]), np.int64)
    for met, rows in messages:
        totals[met] += rows
    return np.divide(totals, UNIT).astype(np.float32)
