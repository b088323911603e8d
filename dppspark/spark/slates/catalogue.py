"""Items as compiled code sees them: rows in order of id, with their features and rules."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dppspark.arrays import Array, Ragged, plain, take_ragged
from dppspark.dpp.kernel import NO_DENSE, Features
from dppspark.errors import InputError
from dppspark.slates.constraints import NO_CONTENT_KEYS
from dppspark.slates.lists import NULL_ITEM, UNKNOWN_ITEM
from dppspark.slates.rules import ItemRules
from dppspark.spark.arrow import dense_rows, lengths, sparse_rows, take_rows, whole_column
from dppspark.spark.slates.id_index import IdIndex
from dppspark.spark.slates.item_rules import RuleLimits, item_rules

Empty = Callable[[tuple[int, ...], type], Array]
_MOST_UNINDEXED = 30_000
_ROWS_AT_ONCE = 100_000
_COPYING_THREADS = 4  # each may hold a copy of its chunk


@dataclass(frozen=True, eq=False)
class Catalogue:
    ids: pa.Array  # ascending, so that rows give every worker the same order
    features: Features
    rules: ItemRules
    content_keys: Array
    max_slates: Array | None  # the most slates that may hold each item; inf for no limit
    index: IdIndex | None

    @classmethod
    def from_arrow(cls, items: pa.Table, limits: RuleLimits, empty: Empty = np.empty) -> Catalogue:
        """Build from rows of an `ItemTable`, in any order. An item's repeated rows must agree.

        `empty` makes the arrays of the features.
        """
        order = pc.sort_indices(items["item_id"]).to_numpy()
        ids = whole_column(items["item_id"].take(order))
        first = np.ones(len(ids), bool)
        first[1:] = pc.not_equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
        ids, kept, repeats = ids.filter(first), order[first], np.flatnonzero(~first)
        features = features_of(items["features"], items["item_id"], kept, empty)
        if len(repeats):
            _refuse_conflicts(
                take_rows(items, order[repeats]), take_rows(items, order[repeats - 1])
            )
        distinct = items.drop_columns("features").take(kept)
        given = distinct.column_names
        keys = plain(distinct["content_key"], np.int64) if "content_key" in given else None
        most = plain(distinct["max_slates"], np.float64) if "max_slates" in given else None
        index = IdIndex.of(ids) if len(ids) > _MOST_UNINDEXED else None
        rules = item_rules(distinct, limits)
        return cls(ids, features, rules, NO_CONTENT_KEYS if keys is None else keys, most, index)

    def rows_of(self, lists: pa.Array) -> Ragged:
        """Turn lists of ids into rows. An id that has no row gets its reason, which is negative."""
        ids = lists.flatten().cast(self.ids.type)
        if self.index is None:
            rows = plain(pc.index_in(ids, self.ids).fill_null(UNKNOWN_ITEM).to_numpy(), np.int32)
        else:
            rows = self.index.find(ids)
            rows[rows < 0] = UNKNOWN_ITEM
        if ids.null_count:
            rows[ids.is_null().to_numpy(zero_copy_only=False)] = NULL_ITEM
        return Ragged.from_lengths(lengths(lists), rows)


def features_of(
    column: pa.Array | pa.ChunkedArray,
    ids: pa.Array | pa.ChunkedArray,
    rows: Array | None = None,
    empty: Empty = np.empty,
) -> Features:
    """Return the features in an Arrow column made by `feature_column`: all, or those at `rows`.

    They are copied a chunk at a time, since Arrow's `take` would make two copies of the whole.
    """
    rows = np.arange(len(column)) if rows is None else rows
    chunks = getattr(column, "chunks", [column])
    if pa.types.is_struct(column.type):
        features = _sparse_at(_sparse_in_order(chunks, ids, empty), rows, empty)
    else:
        features = Features.from_dense(_dense_at(chunks, rows, empty))
    if len(broken := np.flatnonzero(np.isnan(features.inverse_norms))):
        item = ids[int(rows[broken[0]])].as_py()
        raise InputError(
            f"items: the features of item {item!r} hold a null, NaN or infinite value."
        )
    return features


def _dense_at(chunks: list[pa.Array], rows: Array, empty: Empty) -> Array:
    width = next((len(chunk[0]) for chunk in chunks if len(chunk)), 0)
    dense, places = empty((len(rows), width), np.float32), np.full(sum(map(len, chunks)), -1)
    places[rows] = np.arange(len(rows))

    def copy(chunk: pa.Array, end: int) -> None:
        own = places[end - len(chunk) : end]
        kept = own >= 0 if (own < 0).any() else slice(None)
        dense[own[kept]] = dense_rows(chunk, width)[kept]

    with ThreadPoolExecutor(_COPYING_THREADS) as pool:
        list(pool.map(copy, chunks, accumulate(map(len, chunks))))
    return dense


def _sparse_in_order(chunks: list[pa.Array], ids: pa.Array, empty: Empty) -> Features:
    """Return the rows of all the chunks, end to end."""
    total = sum(int(lengths(pc.struct_field(chunk, "values")).sum()) for chunk in chunks)
    count, first = sum(map(len, chunks)), 0
    offsets, norms = np.zeros(count + 1, np.int64), np.empty(count)
    columns, values = empty((total,), np.int32), empty((total,), np.float32)
    for chunk in chunks:
        part, last = Features.from_csr(sparse_rows(chunk, ids[first:])), first + len(chunk)
        offsets[first : last + 1] = part.offsets + offsets[first]
        norms[first:last] = part.inverse_norms
        entries, first = slice(offsets[first], offsets[last]), last
        columns[entries], values[entries] = part.columns, part.values
    return Features(NO_DENSE, offsets, columns, values, norms)


def _sparse_at(given: Features, rows: Array, empty: Empty) -> Features:
    offsets = np.append(0, np.diff(given.offsets)[rows].cumsum())
    columns, values = empty((offsets[-1],), np.int32), empty((offsets[-1],), np.float32)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        _, entries = take_ragged(given.offsets, rows[first : first + _ROWS_AT_ONCE])
        part = slice(offsets[first], offsets[first] + len(entries))
        columns[part], values[part] = given.columns[entries], given.values[entries]
    return Features(NO_DENSE, offsets, columns, values, given.inverse_norms[rows])


def _refuse_conflicts(repeats: pa.Table, originals: pa.Table) -> None:
    """Name an item whose row differs between two tables, found by bisection."""
    if repeats.equals(originals):
        return
    while len(repeats) > 1:
        half = len(repeats) // 2
        part = slice(half, None) if repeats[:half].equals(originals[:half]) else slice(half)
        repeats, originals = repeats[part], originals[part]
    item = repeats["item_id"][0].as_py()
    raise InputError(f"items: item {item!r} has rows that disagree. Keep one row for each item.")
