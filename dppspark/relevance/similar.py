"""Candidates for an item's own page: what is like it, or what goes with it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from dppspark.arrays import Array, Ragged, plain
from dppspark.compiled import compiled
from dppspark.relevance.activity import last_likes
from dppspark.relevance.components.neighbours import SHRINK, Neighbours
from dppspark.relevance.cooccurrence import Counting, Sequences, count_neighbours
from dppspark.relevance.histories import Histories, Profiles
from dppspark.relevance.index import Index, build_index, search
from dppspark.relevance.neighbour_table import NeighbourTable
from dppspark.relevance.past import ItemData, Past
from dppspark.relevance.pool import Pool, mark_barred, ranked, take_open

_SKETCH = 64
_BASKET_WINDOW = 100
_LOOK_ALIKES = 10
_TRUSTED_USERS = 40
_DISCOUNT = 0.45  # the power of its popularity by which a companion's count is divided


@dataclass(frozen=True)
class LookAlikes:
    """Unit rows of `content`, and an index of their sketches that leans to popular items."""

    content: sparse.csr_array
    projection: Array
    index: Index

    @classmethod
    def of(
        cls, content: sparse.csr_array, offered: Array, popularity: Array, max_scanned: int
    ) -> Self:
        """Index the `offered` items."""
        rows = sparse.csr_array(content, copy=True)
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        shape, items = (rows.shape[1], _SKETCH), np.flatnonzero(offered)
        random = np.random.default_rng(0).standard_normal(shape, np.float32)
        projection = np.eye(shape[0], dtype=np.float32) if shape[0] <= _SKETCH else random
        sketches = rows[items] @ projection
        lengths = np.linalg.norm(sketches, axis=1) + 1e-9
        sketches *= ((1 + 0.1 * popularity[items]) / lengths)[:, None]
        return cls(rows, projection, build_index(sketches, items, max_scanned))

    def retrieve(self, anchors: Array, pool: Pool, count: int) -> None:
        """Add about the nearest `count` items to each anchor."""
        sketches = plain(self.content[anchors] @ self.projection, np.float32)
        _search_each(self.index, sketches, pool, count)

    def cosines(self, anchors: Array, lists: Ragged) -> Array:
        """Return each listed item's cosine with its anchor."""
        return (self.content[anchors[lists.owners()]] * self.content[lists.values]).sum(axis=1)


@dataclass(frozen=True)
class SimilarModel:
    """Scores an item for an anchor.

    Attributes:
        table: Neighbours by whole histories or, if `together`, by baskets. None with no events.
        popularity: From 0 to 1, by the log of each item's recent users.
        evidence: From 0 to 1, how far each item's own row of the table is to be trusted.
    """

    together: bool
    table: NeighbourTable | None
    look_alikes: LookAlikes | None
    popularity: Array
    evidence: Array
    ranking: Array
    offered: Array

    @classmethod
    def fit(cls, past: Past, gap: float | None) -> Self:
        """Learn from whole histories or, given the `gap` in seconds that ends one, from baskets."""
        users, recent = past.likers[-1], past.likers[4]
        if gap is None:
            table = Neighbours.fit(past).table
        else:
            (baskets,) = past.count(partial(_in_baskets, gap))
            scales = 1 / (baskets[-1] + SHRINK), (baskets[4] + SHRINK) ** -_DISCOUNT
            window = np.ones(2 * _BASKET_WINDOW + 1)
            table = count_neighbours(past, Counting(partial(_baskets, gap), window, *scales))
        model = cls.of(past.items, past.spec.max_scanned, recent)
        evidence = users / (users + _TRUSTED_USERS)
        return replace(
            model, together=gap is not None, table=table.by_best_of_row(), evidence=evidence
        )

    @classmethod
    def of(cls, items: ItemData, max_scanned: int, users: Array | None = None) -> Self:
        """Return the model of the items' content, and of how many recent `users` each has."""
        content, offered = items.content, items.offered
        none, alike = np.zeros(len(offered), np.float32), None
        popularity = none if users is None else np.log1p(users) / np.log1p(max(users.max(), 1))
        if content is not None:
            alike = LookAlikes.of(content, offered, popularity, max_scanned)
        return cls(False, None, alike, popularity, none, ranked(popularity, offered), offered)

    def retrieve(self, anchors: Array, pool: Pool, count: int) -> Profiles:
        """Add `count` candidates for each anchor, and return what `score` needs of the anchors."""
        wanted, profiles = pool.sizes + count, self._profiles(anchors)
        if self.look_alikes and not self.together:
            self.look_alikes.retrieve(anchors, pool, count // 2 if self.table else count)
        if self.table:
            room = int((wanted - pool.sizes).min(initial=count))
            self.table.retrieve(profiles.items, profiles.weights[:, 0], pool, room)
        pool.add_best(self.ranking, wanted - pool.sizes)
        return profiles

    def score(self, anchors: Array, profiles: Profiles, lists: Ragged) -> Array:
        """Look-alikes go by content first. Companions go by baskets alone."""
        scores = 0.01 * self.popularity[lists.values]
        if self.table:
            shared = np.sqrt(self.table.sums(profiles, lists, len(self.offered))[0].clip(min=0))
            scores += shared if self.together else 0.3 * shared
        if self.look_alikes and not self.together:
            scores += self.look_alikes.cosines(anchors, lists)
            scores += 0.05 * self.popularity[lists.values]
        return scores

    def _profiles(self, anchors: Array) -> Profiles:
        """An anchor with few baskets of its own borrows those of its look-alikes."""
        items, weights = anchors[:, None], self.evidence[anchors, None]
        if self.together and self.look_alikes:
            pool = Pool.empty(self.offered & (self.evidence > 0), alone(anchors), _LOOK_ALIKES)
            pool.items[:] = anchors[:, None]
            self.look_alikes.retrieve(anchors, pool, _LOOK_ALIKES)
            found = Ragged.from_lengths(np.full(len(anchors), _LOOK_ALIKES), pool.items.ravel())
            cosines = self.look_alikes.cosines(anchors, found).reshape(pool.items.shape)
            borrowed = cosines.clip(min=0) ** 2 * self.evidence[pool.items]
            borrowed *= (1 - weights) / borrowed.sum(axis=1, keepdims=True).clip(min=1)
            items, weights = np.hstack([items, pool.items]), np.hstack([weights, borrowed])
        lists = Ragged.from_lengths(np.full(len(anchors), items.shape[1]), items.ravel())
        return Profiles(lists, plain(weights.reshape(-1, 1).repeat(4, axis=1), np.float32))


def alone(anchors: Array) -> Ragged:
    """Return lists that each hold one anchor."""
    return Ragged.from_lengths(np.ones(len(anchors), np.int64), anchors)


def _by_basket(gap: float, users: Histories) -> Histories:
    """Cut each user's likes at their pauses, so that each basket is a history of its own."""
    likes, owners = users.likes, users.likes.items.owners()
    pauses = np.diff(likes.times, prepend=0) > gap
    starts = np.flatnonzero(pauses | (np.diff(owners, prepend=-1) > 0))
    events = likes._replace(items=Ragged(np.append(starts, len(owners)), likes.items.values))
    return Histories(users.users[owners[starts]], events, users.clock, users.size)


def _in_baskets(gap: float, users: Histories) -> tuple[Array, Array]:
    return last_likes(_by_basket(gap, users))


def _baskets(gap: float, users: Histories) -> Sequences:
    """A large or an old basket says less of each pair."""
    baskets = _by_basket(gap, users)
    lengths = np.diff(baskets.liked.items.offsets)
    fading = 0.1 + 0.9 * np.exp2(-users.clock.ages(baskets.liked.last) / 4)
    weights = fading / np.sqrt(np.repeat(lengths, lengths))
    return Sequences(baskets.liked.items, weights, baskets.users)


@compiled
def _search_each(index: Index, queries: Array, pool: Pool, count: int) -> None:
    for anchor, query in enumerate(queries):
        if query.any():
            mark_barred(pool, anchor, True)
            found = search(index, query, pool.closed, count)
            mark_barred(pool, anchor, False)
            take_open(pool, anchor, found, count)
