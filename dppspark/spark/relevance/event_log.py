"""An event log, read once into cached histories."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.relevance.census import Census, take_census
from dppspark.relevance.keys import ItemKeys
from dppspark.relevance.log import SMALL_LOG, LocalLog, Log, sample_users
from dppspark.relevance.spec import MAX_ITEMS, NEW_LIKES, CandidateSpec
from dppspark.relevance.vectors import ItemVectors, fit_vectors
from dppspark.spark.caching import cached
from dppspark.spark.ids import id_hash
from dppspark.spark.relevance.cluster_log import ClusterLog
from dppspark.spark.relevance.histories import user_histories
from dppspark.spark.slates.broadcast import share


@dataclass(frozen=True)
class EventLog:
    """Usable `events`, with a row of `histories` for each user.

    Attributes:
        entries: The histories as components learn from them. A small log is on the driver, where
            a pass takes less time than Spark needs to start one. The results are the same.
        threads: How many of the driver's cores to use.
    """

    events: DataFrame
    histories: DataFrame
    entries: Log
    census: Census
    threads: int

    @classmethod
    def of(cls, events: DataFrame, count: int, spec: CandidateSpec, scope: ExitStack) -> Self:
        """Read `count` rows of user_id, item_id, time, value, clicked and perhaps position."""
        histories = cached(user_histories(events, count, spec.min_value), scope)
        cores = _cores(events)
        log: Log = ClusterLog(histories, cores)
        if count <= SMALL_LOG:
            log = LocalLog(sample_users(log, 1))
        if (census := take_census(log, spec.max_items or MAX_ITEMS)) is None:
            raise InputError("events: there is no usable event.")
        check_item_count(census.items, spec, "in the events")
        if census.entries <= SMALL_LOG < count:  # many events were repeats
            log = LocalLog(sample_users(log, 1))
        return cls(events, histories, log, census, min(cores, os.cpu_count() or 1, 4))

    @property
    def users(self) -> DataFrame:
        """user_id of each user."""
        return self.histories.select("user_id")

    @property
    def items(self) -> DataFrame:
        """The `key` of each item that is learned from, and its `likes`."""
        columns = share(self.events, {"key": self.census.keys, "likes": self.census.item_likes})

        def rows(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            yield pa.RecordBatch.from_pydict(columns())

        one_task = self.events.sparkSession.range(1, numPartitions=1)
        return one_task.mapInArrow(rows, "key long, likes long")

    def with_new(self, items: DataFrame) -> DataFrame:
        """Add to `items` the column `new`, which marks those with little or no history."""
        known = self.items.where(F.col("likes") >= NEW_LIKES).select(F.col("key").alias("_key"))
        marked = items.join(known, id_hash("item_id") == F.col("_key"), "left")
        return marked.withColumn("new", F.col("_key").isNull()).drop("_key")


def learn_vectors(log: EventLog, spec: CandidateSpec) -> ItemVectors:
    """Return the ALS vectors of the log's items."""
    census = log.census
    require_likes(census)
    keys, sampled = ItemKeys.of(np.asarray(census.keys)), spec.als.max_events / census.likes
    threads = min(_cores(log.events), os.cpu_count() or 1)
    return fit_vectors(log.entries, keys, census.clock, sampled, spec.als, threads)


def require_likes(census: Census) -> None:
    """Refuse to learn tastes from a log in which nobody likes anything."""
    if not census.likes:
        raise InputError(
            "events: no event shows interest, so nothing can be learned. Check columns.value "
            "and columns.clicked under [events], and min_value under [candidates]."
        )


def check_item_count(count: int, spec: CandidateSpec, where: str) -> None:
    """Refuse more items than the driver is expected to hold, unless the spec sets a limit."""
    if spec.max_items is None and count > MAX_ITEMS:
        raise InputError(
            f"candidates: there are {count:,} items {where}, past the limit of {MAX_ITEMS:,}. "
            "Set max_items under [candidates] to how many of the most active to keep. The "
            "driver needs about 0.5 GB for each million."
        )


def _cores(frame: DataFrame) -> int:
    """Spark Connect does not tell."""
    return getattr(getattr(frame.sparkSession, "_sc", None), "defaultParallelism", 4)
