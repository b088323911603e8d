"""What is liked now, at several speeds, how old it is, and how often it is had again."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.relevance.activity import SPEEDS, log_lift, log_share
from dppspark.relevance.components.base import Component, Reason
from dppspark.relevance.histories import Histories, columns_at
from dppspark.relevance.past import Past
from dppspark.relevance.pool import Pool, ranked

_LEADERS = 100
_ORDER = (3, 4, 5, 0, 1, 2)  # of the speeds; the first is the component's own score


@dataclass(frozen=True)
class Popularity(Component):
    """`table` is (items, signals). The `rankings` are by fast, slow and middling counts."""

    table: Array
    rankings: tuple[Array, ...]

    signals = (*(f"liked {SPEEDS[n]}" for n in _ORDER), "again 1", "again ever", "age")
    share = 0.35

    @classmethod
    def fit(cls, past: Past) -> Self:
        likers, again = past.likers, log_lift(past.repeaters[3::2], past.likers[3::2], 10)
        age = past.clock.log_ages(past.items.first_seen)
        table = np.column_stack([*(log_share(likers[n]) for n in _ORDER), *again, age])
        shares = [counts / max(counts.sum(), 1e-9) for counts in likers]
        blends = (shares[n] + 0.2 * shares[n + 1] + 0.01 * shares[-1] for n in (1, 3, 2))
        return cls(table, tuple(ranked(blend, past.items.offered) for blend in blends))

    def retrieve(self, users: Histories, pool: Pool, count: int) -> None:
        for ranking in self.rankings:
            pool.add_best(ranking, count // len(self.rankings))

    def score(self, users: Histories, lists: Ragged) -> Array:
        return columns_at(self.table, lists.values)

    def reasons(self, user: Histories, item: int) -> list[Reason]:
        return place_in(self.rankings[-1], item)


def place_in(ranking: Array, item: int) -> list[Reason]:
    """Give an item's place as a reason, if it is among the most popular."""
    places = np.flatnonzero(ranking[:_LEADERS] == item)
    return [Reason(f"number {place + 1} in what is popular now") for place in places]
