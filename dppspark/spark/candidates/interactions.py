"""From events to each user's history: one entry for each item that they met."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.spark.candidates.history import Mark
from dppspark.spark.candidates.keys import item_key
from dppspark.spark.candidates.merging import merge_events

_ENTRY = "struct<key: long, time: long, strength: float, mark: byte>"
_NEVER = -(2**62)


def is_like(min_value: float | None) -> Column:
    """Tell whether an event is a click whose value is at least `min_value`, or else above 0."""
    valued = F.col("value") > 0 if min_value is None else F.col("value") >= min_value
    return F.col("clicked") & valued


def user_histories(events: DataFrame, min_value: float | None, exclude_seen: bool) -> DataFrame:
    """Sum up `events` (user_id, item_id, time, value, clicked) as user_id and `history`.

    An entry has the item's `key`, the `time` of its last like in Unix seconds, a `strength` of
    log2(1 + likes), and a `Mark`. Events are sorted and merged as a stream, since grouping them in
    Spark would hash every pair twice and then sort them anyway.
    """
    liked = F.coalesce(is_like(min_value), F.lit(False))
    mark = F.when(F.col("clicked") & F.lit(exclude_seen), Mark.BLOCKED.value)
    rows = events.select(
        "user_id",
        item_key().alias("key"),
        liked.cast("int").alias("likes"),
        F.when(liked, F.unix_seconds("time")).otherwise(_NEVER).alias("time"),
        mark.otherwise(Mark.NONE.value).cast("byte").alias("mark"),
    )
    runs = rows.repartition("user_id").sortWithinPartitions("user_id")
    schema = events.select("user_id", F.lit(None).cast(f"array<{_ENTRY}>").alias("history")).schema
    return runs.withColumn("user", F.xxhash64("user_id")).mapInArrow(merge_events, schema)


def with_marks(
    histories: DataFrame,
    exclude: DataFrame | None = None,
    newcomers: DataFrame | None = None,
    wanted: DataFrame | None = None,
) -> DataFrame:
    """Return `histories` with further entries and users.

    Args:
        exclude: user_id and item_id of further items to block.
        newcomers: user_id of further users who get a row.
        wanted: user_id and item_id of the pairs to score. Only their users then get a row.
    """
    if newcomers is not None and wanted is None:
        everyone = histories.join(newcomers.dropna().distinct(), "user_id", "full")
        histories = everyone.withColumn("history", _or_empty("history"))
    if wanted is not None:
        histories = _extended(histories, wanted.dropna(subset="user_id"), Mark.WANTED, "right")
    return histories if exclude is None else _extended(histories, exclude, Mark.BLOCKED, "left")


def _extended(histories: DataFrame, pairs: DataFrame, mark: Mark, how: str) -> DataFrame:
    entry = F.struct(item_key(), F.lit(_NEVER), F.lit(0), F.lit(mark.value)).cast(_ENTRY)
    more = pairs.groupBy("user_id").agg(F.collect_list(entry).alias("more"))
    history = F.concat(_or_empty("history"), _or_empty("more"))
    return histories.join(more, "user_id", how).select("user_id", history.alias("history"))


def _or_empty(entries: str) -> Column:
    return F.coalesce(entries, F.array().cast(f"array<{_ENTRY}>"))
