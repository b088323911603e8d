"""Content: how like the user's items an item is, by its tags, words or embedding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from dppspark.arrays import Array, Ragged, plain
from dppspark.compiled import compiled, leaf
from dppspark.dpp.prefetch import prefetch
from dppspark.relevance.best import item_of, keep_best, rank_of, score_of, select_best
from dppspark.relevance.components.base import Component, Reason, signed_log, when_liked
from dppspark.relevance.histories import LONG, PROFILE_PARTS, Histories, Profiles
from dppspark.relevance.neighbour_table import NeighbourTable
from dppspark.relevance.past import Past
from dppspark.relevance.pool import Pool

_STRONGEST = 12  # features of a profile that retrieval looks up
_LISTED = 50  # items for each feature


@dataclass(frozen=True)
class Content(Component):
    """Each item's unit row of features, in which one that most likes share counts less.

    Attributes:
        typical: Each item's product with the mean of all likes.
        popular: The most popular items of each feature, as `by_feature` lists them.
    """

    columns: Ragged
    values: Array
    width: int
    typical: Array
    popular: NeighbourTable

    signals = (*(f"content {part}" for part in PROFILE_PARTS), "content sure", "content typical")
    share = 0.12
    needs = "tags, text, numbers or an embedding"

    @classmethod
    def fit(cls, past: Past) -> Self | None:
        if (raw := past.items.content) is None:
            return None
        likes = (past.likers[4] + 1e-3) / (past.likers[4] + 1e-3).sum()
        rows = sparse.csr_array(raw, copy=True)
        rows.data *= ((raw.power(2).T @ likes + 1e-3) ** -0.25)[rows.indices]
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        typical = rows @ (rows.T @ likes)
        columns = Ragged(plain(rows.indptr, np.int64), rows.indices)
        worth = past.items.offered * past.likers[3] / (np.abs(typical) + 1e-3)
        popular = by_feature(columns, rows.data, rows.shape[1], worth, _LISTED)
        return cls(columns, rows.data, rows.shape[1], typical, popular)

    def retrieve(self, users: Histories, pool: Pool, count: int) -> None:
        self.popular.retrieve(*self.strongest(users), pool, count)

    def strongest(self, users: Histories) -> tuple[Ragged, Array]:
        """Return each user's strongest features, as `by_feature` numbers them, and their sizes."""
        features, sizes = _strongest(self.columns, self.values, self.width, users.profiles)
        return Ragged(np.arange(len(users) + 1) * _STRONGEST, features.ravel()), sizes.ravel()

    def score(self, users: Histories, lists: Ragged) -> Array:
        products = _products(self.columns, self.values, self.width, users.profiles, lists)
        products[-1] = self.typical[lists.values]
        signals = signed_log(products, 1e-2)
        # One event may be chance, so that the built-in ranker does not go by it.
        sure = 1 - 1 / np.diff(users.profiles.items.offsets).clip(min=1)
        signals[-2] = signals[LONG] * np.repeat(sure, np.diff(lists.offsets))
        return signals

    def reasons(self, user: Histories, item: int) -> list[Reason]:
        liked = user.liked.items.values[::-1].copy()
        alone = Profiles(Ragged.from_lengths([1], [item]), np.ones((1, 4), np.float32))
        lists = Ragged.from_lengths([len(liked)], liked)
        cosines = _products(self.columns, self.values, self.width, alone, lists)[0]
        cosines *= liked != item
        if not len(liked) or cosines.max() < 0.3:
            return []
        own = int(liked[cosines.argmax()])
        return [Reason(f"is like {{item}}, chosen {when_liked(user, own)}", own)]


def by_feature(
    columns: Ragged, values: Array, width: int, worth: Array, count: int
) -> NeighbourTable:
    """List each feature's best items by size times `worth`. Row `2 f + 1` is for negatives."""
    scores, items = _best_by_feature(columns, values, width, plain(worth, np.float32), count)
    found = scores > 0
    return NeighbourTable(Ragged.from_lengths(found.sum(axis=1), items[found]), scores[found])


@compiled
def _best_by_feature(
    columns: Ragged, values: Array, width: int, worth: Array, count: int
) -> tuple[Array, Array]:
    scores, items = np.zeros((2 * width, count), np.float32), np.empty((2 * width, count), np.int32)
    for item in range(len(worth)):
        for entry in range(columns.offsets[item], columns.offsets[item + 1]):
            row = 2 * columns.values[entry] + (values[entry] < 0)
            score = abs(values[entry]) * worth[item]
            if score > scores[row, 0]:
                keep_best(scores[row], items[row], score, item)
    return scores, items


@leaf
def _fetch_rows(columns: Ragged, values: Array, items: Array) -> None:
    for item in items:
        prefetch(columns.values, columns.offsets[item])
        prefetch(values, columns.offsets[item])


@leaf
def _add_profile(
    columns: Ragged, values: Array, profiles: Profiles, user: int, sums: Array, met: Array
) -> int:
    """Add a user's profile to the (features, 5) `sums`. List the features met, and count them."""
    count = np.uint64(0)  # unsigned indices, since signed ones cost a check
    first, last = profiles.items.offsets[user], profiles.items.offsets[user + 1]
    _fetch_rows(columns, values, profiles.items.values[first:last])
    for own in range(first, last):
        item, weights = profiles.items.values[own], profiles.weights[own]
        a, b, c, d = weights[0], weights[1], weights[2], weights[3]
        for entry in range(np.uint64(columns.offsets[item]), np.uint64(columns.offsets[item + 1])):
            met[count] = column = np.uint32(columns.values[entry])
            row, value = sums[column], values[entry]
            count, row[4] = count + np.uint64(row[4] == 0), 1
            row[0], row[1] = row[0] + a * value, row[1] + b * value
            row[2], row[3] = row[2] + c * value, row[3] + d * value
    return np.int64(count)  # type: ignore[return-value]


@leaf
def _clear(sums: Array, rows: Array) -> None:
    for row in rows:
        for column in range(5):
            sums[row, column] = 0


@leaf
def _multiply(columns: Ragged, values: Array, sums: Array, items: Array, products: Array) -> None:
    """Write the product of each item's row with each of the four profiles in `sums`."""
    _fetch_rows(columns, values, items)
    for slot in range(len(items)):
        item = np.uint32(items[slot])
        a = b = c = d = np.float32(0)
        for entry in range(np.uint64(columns.offsets[item]), np.uint64(columns.offsets[item + 1])):
            row, value = sums[np.uint32(columns.values[entry])], values[entry]
            a, b = a + value * row[0], b + value * row[1]
            c, d = c + value * row[2], d + value * row[3]
        products[0, slot], products[1, slot], products[2, slot], products[3, slot] = a, b, c, d


@compiled
def _products(
    columns: Ragged, values: Array, width: int, profiles: Profiles, lists: Ragged
) -> Array:
    products = np.zeros((6, len(lists.values)), np.float32)
    sums, met = np.zeros((width, 5), np.float32), np.empty(width + 1, np.uint32)
    for user in range(len(lists.offsets) - 1):
        count = _add_profile(columns, values, profiles, user, sums, met)
        own = slice(lists.offsets[user], lists.offsets[user + 1])
        _multiply(columns, values, sums, lists.values[own], products[:, own])
        _clear(sums, met[:count])
    return products


@compiled
def _strongest(
    columns: Ragged, values: Array, width: int, profiles: Profiles
) -> tuple[Array, Array]:
    shape = len(profiles.items.offsets) - 1, _STRONGEST
    features, sizes = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    sums, met = np.zeros((width, 5), np.float32), np.empty(width + 1, np.uint32)
    ranks, best = np.empty(width, np.int64), np.empty(_STRONGEST, np.int64)
    for user in range(len(features)):
        count = _add_profile(columns, values, profiles, user, sums, met)
        for place in range(count):
            total = sums[met[place], LONG]
            ranks[place] = rank_of(abs(total), 2 * met[place] + (total < 0))
        for place in range(select_best(ranks[:count], best)):
            features[user, place], sizes[user, place] = item_of(best[place]), score_of(best[place])
        _clear(sums, met[:count])
    return features, sizes
