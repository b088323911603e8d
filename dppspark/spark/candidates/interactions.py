"""From events to one row per (user, item) pair, and from those to one row per user."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.spark.candidates.history import Mark


def item_key() -> Column:
    """Return the number that stands for `item_id` in arrays, the same whatever the id's type."""
    return F.xxhash64(F.col("item_id").cast("string"))


def is_like(min_value: float | None) -> Column:
    """Tell whether an event is a click whose value is at least `min_value`, or else above 0."""
    valued = F.col("value") > 0 if min_value is None else F.col("value") >= min_value
    return F.col("clicked") & valued


def user_item_pairs(events: DataFrame, min_value: float | None = None) -> DataFrame:
    """Sum up `events` (user_id, item_id, time, value, clicked) per user and item.

    Returns:
        user_id, item_id, `likes`, `time` (of the last like, in Unix seconds) and `seen`
        (false if the item was only skipped), partitioned by user.
    """
    liked_at = F.when(is_like(min_value), F.unix_seconds("time"))
    return (
        events.repartition("user_id")  # one shuffle serves this grouping and the one by user
        .groupBy("user_id", "item_id")
        .agg(
            F.count(liked_at).cast("int").alias("likes"),
            F.max(liked_at).alias("time"),
            F.max("clicked").alias("seen"),
        )
    )


def strength() -> Column:
    """Return how much a pair counts: 0 with no like, 1 with one, and slowly more with repeats."""
    return F.log2(F.col("likes") + 1).cast("float")


def user_histories(
    pairs: DataFrame,
    exclude_seen: bool = True,
    exclude: DataFrame | None = None,
    newcomers: DataFrame | None = None,
    wanted: DataFrame | None = None,
) -> DataFrame:
    """Return user_id and `history`, the list of entries that `Histories` reads.

    Args:
        pairs: As `user_item_pairs` returns. Each of its users gets a row.
        exclude_seen: Whether seen items are blocked.
        exclude: user_id and item_id of further items to block.
        newcomers: user_id of further users who get a row.
        wanted: user_id and item_id of the pairs to score. Only their users then get a row.
    """
    blocked = F.when(F.col("seen") & F.lit(exclude_seen), Mark.BLOCKED.value)
    entries = _entries(pairs, blocked.otherwise(Mark.NONE.value), F.col("time"), strength())
    entries = entries.withColumn("served", F.lit(wanted is None))
    if newcomers is not None:
        newcomers = newcomers.select("user_id", F.lit(None).alias("item_id"))
    for frame, mark, served in (
        (exclude, Mark.BLOCKED, False),
        (newcomers, Mark.NONE, wanted is None),
        (wanted, Mark.WANTED, True),
    ):
        if frame is not None:
            marked = _entries(frame, F.lit(mark.value), F.lit(0), F.lit(0))
            entries = entries.unionByName(marked.withColumn("served", F.lit(served)))
    grouped = entries.groupBy("user_id").agg(
        F.collect_list("entry").alias("history"), F.max("served").alias("served")
    )
    return grouped.where(F.col("served") & F.col("user_id").isNotNull()).drop("served")


def _entries(frame: DataFrame, mark: Column, time: Column, weight: Column) -> DataFrame:
    entry = F.struct(
        item_key().alias("key"),
        F.coalesce(time, F.lit(0)).cast("long").alias("time"),
        weight.cast("float").alias("strength"),
        mark.cast("byte").alias("mark"),
    )
    says_something = (weight > 0) | (mark != Mark.NONE.value)
    return frame.select("user_id", F.when(says_something, entry).alias("entry"))
