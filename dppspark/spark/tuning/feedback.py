"""Put each user's feedback and segment on their row."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from dppspark.arrays import Array, Ragged
from dppspark.errors import InputError
from dppspark.spark.columns import named, require_columns, type_of
from dppspark.spark.ids import id_hash, match_ids, match_pairs
from dppspark.spark.slates.batches import UserBatch
from dppspark.spark.slates.grouping import score_names
from dppspark.spark.slates.rules import Columns
from dppspark.spark.slates.users import Users

HALVES = ("first_half", "second_half")
MAX_SEGMENTS = 2_000
MAX_SEGMENT_POINTS = 2_000_000  # the driver receives three sums for each


def with_feedback(
    users: Users, feedback: DataFrame, segments: DataFrame | None, columns: Columns
) -> Users:
    """Keep the users who clicked, with their `segment` and the items clicked in each of `HALVES`.

    If the feedback has a `clicked` column it is an impression log, and an item that a user was
    never shown is neither a hit nor a miss. Such candidates are removed.
    """
    per_user = _per_user(_rows(users, feedback, columns))
    if segments is None:
        per_user = per_user.withColumn("segment", F.lit(None).cast("string"))
    else:
        per_user = per_user.join(segments, "user_id", "left")
    frame = users.frame.join(per_user.hint("shuffle_hash"), "user_id", "inner")
    if "shown" in per_user.columns:
        lists = ["item_id", *score_names(users.decoder.components)]
        frame = frame.withColumns({name: F.filter(name, _was_shown) for name in lists})
    return users.transform(lambda _: frame.drop("shown"))


def read_segments(users: Users, segments: DataFrame, columns: Columns, points: int) -> DataFrame:
    """Return `user_id` and a text `segment`. A user listed in several keeps the first by name."""
    require_columns(segments, [columns.user, "segment"], "segments")
    rows = segments.select(
        named(columns.user).alias("user_id"), F.col("segment").cast("string").alias("segment")
    ).dropna()
    if (count := rows.select("segment").distinct().count()) > MAX_SEGMENTS:
        raise InputError(
            f"segments: there are {count:,}, and the limit is {MAX_SEGMENTS:,}. Merge small ones; "
            'for weights per user, set level = "user".'
        )
    if count * points > MAX_SEGMENT_POINTS:
        raise InputError(
            f"segments: {count:,} segments times {points:,} settings is past the limit of "
            f"{MAX_SEGMENT_POINTS:,}. Merge segments, or use fewer grid_steps or diversities."
        )
    rows = match_ids(rows, "user_id", users.user_type, "segments")
    return rows.groupBy("user_id").agg(F.min("segment").alias("segment"))


def clicks_by_half(users: UserBatch) -> Array:
    """Return (candidates, 2): whether their user clicked them in each half of the feedback."""
    lists = users.batch.lists
    marks = np.zeros((len(lists.rows), len(HALVES)), bool)
    for column, half in enumerate(HALVES):
        clicks = users.catalogue.rows_of(users.table[half])
        places = Ragged(lists.offsets, lists.rows).locate(clicks.where(clicks.values >= 0))
        marks[places[places >= 0], column] = True
    return marks


def _rows(users: Users, feedback: DataFrame, columns: Columns) -> DataFrame:
    require_columns(feedback, [columns.user, columns.item], "feedback")
    rows = feedback.select(
        named(columns.user).alias("user_id"),
        named(columns.item).alias("item_id"),
        _seconds(feedback).alias("time"),
        *([F.col("clicked").cast("boolean")] if "clicked" in feedback.columns else []),
    ).dropna(subset=["user_id", "item_id"])
    rows = match_pairs(rows, users.user_type, users.item_type, "feedback")
    by_hash = id_hash("user_id", "item_id") < 0
    if "time" not in feedback.columns:
        return rows.withColumn("late", by_hash)
    span = rows.agg(F.min("time").alias("first"), F.max("time").alias("last"))
    by_time = F.when(F.expr("first < last"), F.expr("time > (first + last) / 2"))
    return rows.crossJoin(F.broadcast(span)).withColumn("late", F.coalesce(by_time, by_hash))


def _seconds(feedback: DataFrame) -> Column:
    if "time" not in feedback.columns:
        return F.lit(None).cast("double")
    is_number = isinstance(type_of(feedback, "time"), NumericType)
    return (F.col("time") if is_number else F.col("time").cast("timestamp")).cast("double")


def _per_user(rows: DataFrame) -> DataFrame:
    """Group the feedback. An item clicked in both halves belongs to the first."""
    has_skips = "clicked" in rows.columns
    click = F.when(F.col("clicked"), F.col("item_id")) if has_skips else F.col("item_id")
    first, second = (F.collect_set(F.when(F.col("late") == late, click)) for late in (False, True))
    return (
        rows.groupBy("user_id")
        .agg(
            first.alias(HALVES[0]),
            F.array_except(second, first).alias(HALVES[1]),
            *([F.collect_set("item_id").alias("shown")] if has_skips else []),
        )
        .where(F.size(HALVES[0]) + F.size(HALVES[1]) > 0)
    )


def _was_shown(_: Column, index: Column) -> Column:
    return F.array_contains("shown", F.get("item_id", index))
