"""What components learn from: the log before one moment, and the items."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from scipy import sparse

from dppspark.arrays import Array
from dppspark.relevance.activity import Measure, count_users, last_likes, repeated_likes
from dppspark.relevance.census import Census
from dppspark.relevance.entries import Entries
from dppspark.relevance.histories import DAY, Clock, Histories
from dppspark.relevance.keys import ItemKeys
from dppspark.relevance.log import Log
from dppspark.relevance.spec import CandidateSpec


class ItemData(NamedTuple):
    """The items of the log and of the item table. Arrays have a value for each of `keys`.

    Attributes:
        first_seen: The time of the item's first event; later than any if it has had none.
        listed: Marks those in the item table.
        offered: Marks those of them that the rules let some user have.
        content: Rows of features that were not learned from events, if there are any.
        vectors: The ALS vectors, if a component needs them.
    """

    keys: ItemKeys
    first_seen: Array
    listed: Array
    offered: Array
    content: sparse.csr_array | None = None
    vectors: Array | None = None


@dataclass(frozen=True)
class Past:
    """The `log` before `clock.now`. `saved` holds what an earlier fit of this log learned."""

    log: Log
    census: Census
    clock: Clock
    items: ItemData
    spec: CandidateSpec
    threads: int = 1
    saved: Mapping[str, Any] = field(default_factory=dict)
    _learned: dict[Callable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, log: Log, census: Census, items: ItemData, spec: CandidateSpec, **rest: Any
    ) -> Past:
        """Return the whole log, with the spec's horizon if it has one."""
        clock = census.clock
        if spec.horizon_days:
            clock = clock._replace(horizon=max(round(spec.horizon_days * DAY), 1))
        return cls(log, census, clock, items, spec, **rest)

    def before(self, now: int) -> Past:
        """Return the log as it stood earlier. Tonight's rules did not hold then."""
        items = self.items._replace(offered=self.items.listed & (self.items.first_seen < now))
        return replace(self, clock=self.clock._replace(now=now), items=items)

    def histories(self, entries: Entries) -> Histories:
        """Decode a batch of users."""
        return Histories.decode(entries, self.items.keys, self.clock)

    def count(self, *measures: Measure) -> Array:
        """Return (measures, speeds, items), from one pass over the log."""
        return count_users(self.log, self.items.keys, self.clock, measures)

    @property
    def likers(self) -> Array:
        """(speeds, items): the users who liked each item."""
        return self._likes[0]

    @property
    def repeaters(self) -> Array:
        """(speeds, items): those of them who did so more than once."""
        return self._likes[1]

    @property
    def _likes(self) -> Array:
        return self.once(_count_likes)

    def once[T](self, learn: Callable[[Past], T]) -> T:
        """Return `learn(self)`, which runs only the first time, as for a component's `fit`."""
        if learn not in self._learned:
            self._learned[learn] = learn(self)
        return self._learned[learn]


def _count_likes(past: Past) -> Array:
    return past.count(last_likes, repeated_likes)
