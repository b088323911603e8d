"""Candidates among the items with little or no history, which no count would propose."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.relevance.components.content import Content, by_feature
from dppspark.relevance.histories import Histories
from dppspark.relevance.neighbour_table import NeighbourTable
from dppspark.relevance.past import Past
from dppspark.relevance.pool import Pool

_LISTED = 50  # for each feature, drawn afresh each night


@dataclass(frozen=True)
class NewItems:
    """Some items, as a mask and as a list, and those of each feature if they have `content`."""

    marks: Array
    items: Array
    content: Content | None
    table: NeighbourTable | None

    @classmethod
    def among(cls, past: Past, items: Array) -> Self:
        """List the `items` of a mask."""
        content, table = past.once(Content.fit), None
        if content is not None:
            luck = 5 + np.random.default_rng(past.clock.now).random(len(items))
            table = by_feature(
                content.columns, content.values, content.width, items * luck, _LISTED
            )
        return cls(items, np.flatnonzero(items).astype(np.int32), content, table)

    def retrieve(self, users: Histories, pool: Pool, count: int) -> None:
        """Add `count` for each user: those that fit their features, and else others by lot."""
        wanted = pool.sizes + count
        if self.content is not None and self.table is not None:
            self.table.retrieve(*self.content.strongest(users), pool, count, keys=users.users)
        if tries := min(len(self.items), 2 * count):
            places = (users.users[:, None] % len(self.items) + np.arange(tries)) % len(self.items)
            lots = Ragged.from_lengths(np.full(len(users), tries), self.items[places].ravel())
            pool.add(lots, wanted - pool.sizes)
