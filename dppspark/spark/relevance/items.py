"""The item table as arrays on the driver, in the order of the items' keys."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType
from scipy import sparse

from dppspark.arrays import Array, Ragged
from dppspark.errors import InputError
from dppspark.relevance.keys import ItemKeys
from dppspark.relevance.past import ItemData
from dppspark.relevance.spec import MAX_ITEMS, CandidateSpec
from dppspark.slates.rules import ItemRules
from dppspark.spark.arrow import (
    as_lists,
    dense_rows,
    lengths,
    run_starts,
    whole_column,
)
from dppspark.spark.columns import type_of
from dppspark.spark.ids import id_hash, match_ids
from dppspark.spark.relevance.event_log import EventLog, check_item_count
from dppspark.spark.slates.item_rules import RuleLimits, item_rules, rule_columns
from dppspark.spark.slates.items import feature_column
from dppspark.spark.slates.rules import Columns, Rules

_NEVER = 2**40
_WIDEST, _NARROWED = 128, 64  # wider content is projected, or cut to its largest values


class CollectedItems(NamedTuple):
    """`ids` are null for an item that only the events have. `left_out` were over the limit."""

    data: ItemData
    ids: pa.Array
    rules: ItemRules
    scores: dict[str, Array]
    left_out: int


def collect_items(
    log: EventLog | None,
    items: DataFrame,
    spec: CandidateSpec,
    rules: Rules,
    scores: Mapping[str, Column],
    content: str | None,
    size: int,
) -> CollectedItems:
    """Collect those of `size` items that have features, with `scores`, `content` and the rules."""
    rules.check(items)
    frame = items.where(F.col("features").isNotNull()).select(
        "item_id",
        id_hash("item_id").alias("key"),
        F.array(*scores.values()).cast("array<float>").alias("scores"),
        *rule_columns(items, rules),
        *([feature_column(items, content).alias("content")] if content else []),
    )
    table, left_out = _most_active(log, _narrowed(frame) if content else frame, spec, size)
    own = table["key"].to_numpy()
    logged, times = (own[:0], own[:0]) if log is None else (log.census.keys, log.census.first_seen)
    both = np.sort(np.append(own, logged))
    keys = ItemKeys.of(both[run_starts(both)])
    if log is not None and len(keys.keys) == len(own) + len(logged):
        _require_shared_ids(log.events, items)
    rows, first_seen = np.full(len(keys.keys), -1), np.full(len(keys.keys), _NEVER)
    rows[keys.find(own)], first_seen[keys.find(logged)] = np.arange(len(own)), times
    listed, table = rows >= 0, table.take(rows.clip(min=0))
    found = item_rules(table, RuleLimits.of(items, rules))
    offered = listed & ~np.isin(keys.keys, _banned(items, rules))
    if found.eligibility is not None:
        offered &= np.take(found.eligibility.allowed.any(axis=0), found.eligibility.item_kinds)
    if not offered.any():
        raise InputError("rules: no item may be shown. Check eligible and exclude under [rules].")
    features = _content_matrix(table, listed) if content else None
    ids = whole_column(table["item_id"]).take(pa.array(np.arange(len(rows)), mask=~listed))
    given = dense_rows(whole_column(table["scores"]), len(scores)).T.copy()
    data = ItemData(keys, first_seen, listed, offered, features)
    return CollectedItems(data, ids, found, dict(zip(scores, given, strict=True)), left_out)


def _most_active(
    log: EventLog | None, frame: DataFrame, spec: CandidateSpec, size: int
) -> tuple[pa.Table, int]:
    """Collect the items. Past the limit, keep those that the census kept, then the lowest keys."""
    most = spec.max_items or MAX_ITEMS
    if size <= most or (count := frame.count()) <= most:
        if not len(table := frame.toArrow()):
            raise InputError("items: no row has both an id and features.")
        return table, 0
    check_item_count(count, spec, "to offer")
    liked = frame.join(log.items, "key", "left") if log else frame.withColumn("likes", F.lit(0))
    ordered = liked.orderBy(F.desc_nulls_last("likes"), "key")
    return ordered.limit(most).drop("likes").toArrow(), count - most


def _banned(items: DataFrame, rules: Rules) -> Array:
    """Return the keys of the items that are excluded for everyone."""
    keys = [np.empty(0, np.int64)]
    for table in rules.tables("exclude", Columns(), for_everyone=True):
        ids = match_ids(
            table.select("item_id").dropna(), "item_id", type_of(items, "item_id"), "exclude"
        )
        keys.append(ids.select(id_hash("item_id")).distinct().toArrow()[0].to_numpy())
    return np.concatenate(keys)


def _require_shared_ids(events: DataFrame, items: DataFrame) -> None:
    if events.join(items, "item_id", "semi").isEmpty():
        logged, listed = (frame.agg(F.min("item_id")).collect()[0][0] for frame in (events, items))
        raise InputError(
            f"items: no item of the events is in the item table. The events have ids such as "
            f"{logged!r}, and the table {listed!r}. Check columns.item under [events] and [items]."
        )


def _narrowed(frame: DataFrame) -> DataFrame:
    """Replace the last column, `content`, by short lists of `columns` and `values`."""
    is_dense = isinstance(type_of(frame, "content"), ArrayType)
    lists = (
        F.lit(None).cast("array<int>").alias("columns"),
        F.lit(None).cast("array<float>").alias("values"),
    )
    schema = frame.select(*frame.columns[:-1], *lists).schema

    def narrow(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            given = batch["content"]
            rows, values = _from_dense(given) if is_dense else _from_sparse(given)
            counts = np.diff(rows.offsets)
            flat = pa.array(rows.values, pa.int32()), pa.array(values.astype(np.float32))
            yield pa.record_batch(
                [*batch.columns[:-1], *(as_lists(counts, x) for x in flat)], schema.names
            )

    return frame.mapInArrow(narrow, schema)


def _from_dense(column: pa.Array) -> tuple[Ragged, Array]:
    widths = lengths(column)
    rows = np.zeros((len(column), widths.max()), np.float32)  # unequal lengths are refused later
    rows[np.arange(rows.shape[1]) < widths[:, None]] = column.flatten().to_numpy(
        zero_copy_only=False
    )
    rows[~np.isfinite(rows)] = 0
    if rows.shape[1] > _WIDEST:
        rows = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], _NARROWED))
    places = np.flatnonzero(rows != 0)  # `sparse.csr_array(rows)` takes five times as long
    offsets = np.searchsorted(places, np.arange(len(rows) + 1) * rows.shape[1])
    return Ragged(offsets, places % max(rows.shape[1], 1)), rows.ravel()[places]


def _from_sparse(column: pa.Array) -> tuple[Ragged, Array]:
    indices, values = column.flatten()[1:]
    rows = Ragged.from_lengths(lengths(values), np.empty(0))
    owners = rows.owners()
    places = np.arange(len(owners)) - rows.offsets[owners]
    columns = places.copy()
    listed = lengths(indices) == lengths(values)  # a dense row has no indices
    columns[listed[owners]] = indices.filter(listed).flatten().fill_null(0).to_numpy()
    sizes = np.nan_to_num(values.flatten().to_numpy(zero_copy_only=False), posinf=0, neginf=0)
    keep = sizes != 0
    if places.max(initial=0) >= _NARROWED:
        keep[np.lexsort((-np.abs(sizes), owners))[places >= _NARROWED]] = False
    return Ragged(rows.offsets, columns).where(keep), sizes[keep]


def _content_matrix(table: pa.Table, listed: Array) -> sparse.csr_array | None:
    """Number the columns in use from 0. An item that is not `listed` gets an empty row."""
    columns, values = (whole_column(table[name]) for name in ("columns", "values"))
    used = pc.unique(columns.flatten()).sort()
    rows = Ragged.from_lengths(lengths(columns), pc.index_in(columns.flatten(), used).to_numpy())
    keep = listed.repeat(np.diff(rows.offsets))
    offsets, numbers = rows.where(keep)
    parts = values.flatten().to_numpy()[keep], numbers, offsets.astype(np.int32)
    return sparse.csr_array(parts, (len(listed), len(used))) if len(used) else None
