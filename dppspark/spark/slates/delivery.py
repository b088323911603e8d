"""How item features reach the workers: broadcast while small, and joined when not."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.spark.arrow import collect_arrow, lengths, whole_column
from dppspark.spark.slates.catalogue import Catalogue
from dppspark.spark.slates.items import ItemTable

# Turns a partition's Arrow batches into batches of users, each with a catalogue that covers it.
Reader = Callable[[Iterator[pa.RecordBatch]], Iterator[tuple[pa.RecordBatch, Catalogue]]]

BROADCAST_BYTES = 256 * 2**20
CONNECT_BYTES = 64 * 2**20  # on Spark Connect the catalogue travels inside the query's message
_CANDIDATES_AT_ONCE = 100_000  # few enough for the working arrays to stay in the cache


def broadcast_limit(frame: DataFrame) -> int:
    """Return the size in bytes up to which a catalogue is sent to every worker."""
    return CONNECT_BYTES if _is_remote(frame) else BROADCAST_BYTES


def share(frame: DataFrame, value: Any) -> Callable[[], Any]:
    """Return a function that gives `value` on the workers of `frame`'s session."""
    if _is_remote(frame):
        return lambda: value
    variable = frame.sparkSession.sparkContext.broadcast(value)
    return lambda: variable.value


def _is_remote(frame: DataFrame) -> bool:
    return ".connect." in type(frame).__module__


def broadcast_reader(items: ItemTable, limits: Sequence[int]) -> Reader:
    """Collect the catalogue, and return a reader of rows that are users."""
    catalogue = share(items.frame, Catalogue.from_arrow(collect_arrow(items.frame), limits))

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, Catalogue]]:
        for batch in batches:
            # Looking ids up costs a pass over the catalogue, so a large one gets large pieces.
            at_once = max(_CANDIDATES_AT_ONCE, 4 * len(catalogue().ids))
            stride = max(1, at_once * len(batch) // max(int(lengths(batch["item_id"]).sum()), 1))
            for start in range(0, len(batch), stride):
                yield batch.slice(start, stride), catalogue()

    return read


def join_items(users: DataFrame, items: ItemTable) -> DataFrame:
    """Return a row for each item that a user's row mentions, then one that holds the user's row.

    Long rows keep an Arrow batch small, however wide the features are.
    """
    lists = [F.col("item_id")]
    lists += [F.col("pins.item_id")] if "pins" in users.columns else []
    lists += [F.col("repel")] if "repel" in users.columns else []
    nothing = F.array().cast(users.schema["item_id"].dataType)
    mentioned = F.array_compact(F.concat(*[F.coalesce(ids, nothing) for ids in lists]))
    closed = F.concat(F.array_distinct(mentioned), F.array(F.lit(None)))
    rows = users.select("*", F.explode(closed).alias("mentioned")).select(
        "user_id",
        F.col("mentioned").alias("item_id"),
        F.when(F.col("mentioned").isNull(), F.struct(*users.columns)).alias("user"),
    )
    # The closing rows have no item. Spreading them by user keeps them off a single partition.
    spread = F.when(F.col("item_id").isNull(), F.hash("user_id")).otherwise(0)
    joined = rows.withColumn("spread", spread).join(
        items.frame.withColumn("spread", F.lit(0)), ["item_id", "spread"], "left"
    )
    return (
        joined.repartition("user_id")
        .sortWithinPartitions("user_id", F.col("user").isNotNull())
        .drop("user_id", "spread")
    )


def joined_reader(limits: Sequence[int]) -> Reader:
    """Return a reader of the rows of `join_items`."""

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, Catalogue]]:
        waiting: list[pa.RecordBatch] = []  # the items of a user whose own row is yet to come
        for batch in batches:
            closing = np.flatnonzero(batch["user"].is_valid().to_numpy(zero_copy_only=False))
            if len(closing):
                rows = pa.Table.from_batches([*waiting, batch.slice(0, closing[-1] + 1)])
                users = pa.RecordBatch.from_struct_array(whole_column(rows["user"].drop_null()))
                items = rows.drop_columns("user").filter(rows["features"].is_valid())
                yield users, Catalogue.from_arrow(items, limits)
                waiting, batch = [], batch.slice(closing[-1] + 1)
            waiting.append(batch)

    return read
