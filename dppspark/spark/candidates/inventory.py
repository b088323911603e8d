"""Everything about the items that generation needs, as arrays that are sent to every worker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.spark.arrow import dense_rows, whole_column
from dppspark.spark.candidates.als import ItemVectors
from dppspark.spark.candidates.index import build_index
from dppspark.spark.candidates.interest import Interest
from dppspark.spark.candidates.keys import find_keys, item_key, values_at
from dppspark.spark.candidates.retrieve import Shelf, spread_over_caps
from dppspark.spark.candidates.trending import Activity, Trend
from dppspark.spark.slates.catalogue import caps_of
from dppspark.spark.slates.items import cap_values


@dataclass(frozen=True)
class Stocking:
    """How an inventory is built.

    Attributes:
        scores: The names of the scores that all users share.
        caps: The limit of each cap.
        spread: Under caps, how many items each user gets that fit them together.
        max_scanned: The most items that one search scores.
    """

    scores: Sequence[str]
    caps: Sequence[int]
    spread: int
    max_scanned: int


@dataclass(frozen=True)
class Inventory:
    """The items that may be shown or that histories mention, in the order of their `keys`.

    Attributes:
        ids: The ids, in their own type; null for an item that may not be shown.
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
    """Describe the `items` that may be shown: id, key, their values under `caps`, and `scores`."""
    return items.select(
        "item_id",
        item_key().alias("key"),
        *(cap_values(items, name).alias(f"cap_{number}") for number, name in enumerate(caps)),
        F.array(*scores.values()).cast("array<float>").alias("scores"),
    )


def build_inventory(
    offered: pa.Table,
    activity: Activity,
    trend: Trend,
    learned: ItemVectors | None,
    stocking: Stocking,
) -> Inventory:
    """Fit the scores and build the index, from the rows of `offered_items`."""
    keys, table = _aligned(offered, activity.keys)
    eligible = np.flatnonzero(table["key"].is_valid())
    users, counts = (values_at(keys, activity.keys, part) for part in activity[1:])
    trending, half_life = trend.scores(users, counts)
    factors = learned(keys) if learned else np.zeros((len(keys), 1), np.float32)
    interest = Interest.fit(factors, users, trending)
    scores = dense_rows(whole_column(table["scores"]), len(stocking.scores)).T.copy()
    rankings = np.array([_ranked(eligible, row) for row in (*scores, trending)], np.int32)
    caps = caps_of(table, stocking.caps)
    indexed = eligible if learned else eligible[:1]
    shelf = Shelf(
        size=len(keys),
        personal=build_index(interest.targets(indexed), indexed, stocking.max_scanned),
        rankings=rankings,
        reserve=spread_over_caps(rankings[-1], caps, stocking.spread),
        caps=caps,
    )
    return Inventory(
        ids=whole_column(table["item_id"]),
        keys=keys,
        interest=interest,
        item_scores=dict(zip(stocking.scores, scores, strict=True)),
        shelf=shelf,
        half_life=half_life,
        spread=stocking.spread if len(caps.room) else 0,
    )


def _aligned(offered: pa.Table, active: np.ndarray) -> tuple[np.ndarray, pa.Table]:
    """Return the sorted keys of all items, and a row of `offered`, or of nulls, for each."""
    own = offered["key"].to_numpy()
    keys = np.union1d(own, active)
    rows = np.full(len(keys), -1)
    rows[find_keys(own, keys)[0]] = np.arange(len(own))
    return keys, offered.take(pa.array(rows, mask=rows < 0))


def _ranked(items: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return items[np.argsort(-scores[items], kind="stable")]
