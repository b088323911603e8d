"""A `Log` whose histories are the rows of a DataFrame."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.relevance.entries import Entries
from dppspark.relevance.log import BATCH_ENTRIES, Receive, Send, in_batches
from dppspark.spark.partitions import one_task_each
from dppspark.spark.relevance.histories import entries_of
from dppspark.spark.slates.broadcast import share as broadcast

type Batches = Iterator[pa.RecordBatch]

_SCHEMA = "part int, message binary"


@dataclass(frozen=True)
class ClusterLog:
    """`histories` is as `user_histories` returns. Each method is one Spark query."""

    histories: DataFrame
    cores: int

    def exchange[T](self, send: Send, receive: Receive[T], shared: Any, parts: int) -> list[T]:
        given = broadcast(self.histories, shared)

        def sent(batches: Batches) -> Batches:
            return _as_rows(send(given(), _users(batches)))

        def received(batches: Batches) -> Batches:
            groups = groupby(_messages(batches), lambda pair: pair[0])
            own = ((part, (message for _, message in pairs)) for part, pairs in groups)
            return _as_rows((part, receive(given(), part, messages)) for part, messages in own)

        rows = self.histories.select("user", "history").mapInArrow(sent, _SCHEMA)
        return _results(one_task_each(rows, "part", parts).mapInArrow(received, _SCHEMA))

    def collect[T](
        self, function: Callable[[Any, Entries], T], shared: Any, share: float
    ) -> list[T]:
        given = broadcast(self.histories, shared)

        def mapped(batches: Batches) -> Batches:
            return _as_rows((0, function(given(), users)) for users in _users(batches))

        sample = self.histories.where(F.pmod("user", F.lit(2**20)) < share * 2**20)
        return _results(sample.select("user", "history").mapInArrow(mapped, _SCHEMA))


def _users(batches: Batches) -> Iterator[Entries]:
    """Yield batches of a good size, whatever Arrow's are."""
    waiting: list[Entries] = []
    for batch in filter(len, batches):
        for piece in in_batches(entries_of(batch)):
            waiting.append(piece)
            if sum(len(each.rows) for each in waiting) >= BATCH_ENTRIES // 4:
                yield Entries.joined(waiting) if len(waiting) > 1 else piece
                waiting = []
    if waiting:
        yield Entries.joined(waiting)


def _as_rows(messages: Iterable[tuple[int, Any]]) -> Batches:
    for part, message in messages:
        columns = pa.array([part], pa.int32()), pa.array([pickle.dumps(message, 5)], pa.binary())
        yield pa.record_batch(list(columns), ["part", "message"])


def _messages(batches: Batches) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        for part, message in zip(batch["part"], batch["message"], strict=True):
            yield part.as_py(), pickle.loads(message.as_buffer())


def _results(rows: DataFrame) -> list[Any]:
    found = _messages(iter(rows.toArrow().to_batches()))
    return [result for _, result in sorted(found, key=lambda pair: pair[0])]
