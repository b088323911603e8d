"""Everything about the items that generation needs, as arrays that are sent to every worker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.spark.arrow import collect_arrow, dense_rows, lengths, whole_column
from dppspark.spark.candidates.index import build_index
from dppspark.spark.candidates.interactions import item_key
from dppspark.spark.candidates.interest import Interest
from dppspark.spark.candidates.retrieve import Shelf, spread_over_caps
from dppspark.spark.candidates.trending import Trend
from dppspark.spark.slates.catalogue import caps_of
from dppspark.spark.slates.items import cap_values


@dataclass(frozen=True)
class Catalogue:
    """Items in the order of their `keys`.

    Attributes:
        ids: The ids, in their own type.
        item_scores: Further scores that all users share, by component.
        half_life: That of the trending score, in days.
        spread: How many items each user gets that fit the caps together.
    """

    ids: pa.Array
    keys: np.ndarray
    interest: Interest
    item_scores: dict[str, np.ndarray]
    shelf: Shelf
    half_life: float
    spread: int


def offered_items(items: DataFrame, caps: Iterable[str], scores: Mapping[str, Column]) -> DataFrame:
    """Describe the `items` that may be shown: item_id, their values under `caps`, and `scores`."""
    return items.select(
        "item_id",
        *(cap_values(items, name).alias(f"cap_{number}") for number, name in enumerate(caps)),
        F.array(*scores.values()).cast("array<float>").alias("scores"),
    )


def collect_items(activity: DataFrame, offered: DataFrame) -> pa.Table:
    """Join what is known of each item, and bring it to the driver in the order of `key`."""
    table = collect_arrow(activity.join(offered, "item_id", "full").withColumn("key", item_key()))
    return table.sort_by("key").combine_chunks()


def build_catalogue(
    table: pa.Table,
    trend: Trend,
    score_names: Sequence[str],
    limits: Sequence[int],
    spread: int,
    max_scanned: int,
) -> Catalogue:
    """Fit the scores and build the index from the result of `collect_items`."""
    eligible = np.flatnonzero(table["scores"].is_valid())
    if len(eligible) == 0:
        raise InputError("rules: no item may be shown. Check eligible and exclude under [rules].")
    users = table["users"].fill_null(0).to_numpy()
    counts = _matrix(table["counts"], 2 * len(trend.half_lives) + 1)
    trending, half_life = trend.scores(users, counts)
    has_factors = "vector" in table.column_names
    factors = _matrix(table["vector"]) if has_factors else np.zeros((len(table), 1), np.float32)
    interest = Interest.fit(factors, users, trending)
    scores = _matrix(table["scores"], len(score_names)).T.copy()
    rankings = np.array([_ranked(eligible, row) for row in (*scores, trending)], np.int32)
    caps = caps_of(table, limits)
    indexed = eligible if has_factors else eligible[:1]
    shelf = Shelf(
        size=len(table),
        personal=build_index(interest.targets(indexed), indexed, max_scanned),
        rankings=rankings,
        reserve=spread_over_caps(rankings[-1], caps, spread),
        caps=caps,
    )
    return Catalogue(
        ids=table["item_id"].chunk(0),
        keys=table["key"].to_numpy(),
        interest=interest,
        item_scores=dict(zip(score_names, scores, strict=True)),
        shelf=shelf,
        half_life=half_life,
        spread=spread if len(caps.room) else 0,
    )


def _matrix(column: pa.ChunkedArray, width: int | None = None) -> np.ndarray:
    lists = whole_column(column)
    return dense_rows(lists, lengths(lists).max() if width is None else width)


def _ranked(items: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return items[np.argsort(-scores[items], kind="stable")]
