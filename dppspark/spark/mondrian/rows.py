"""Blocks of rows on a cluster. Lineage rebuilds any that a lost executor held."""

import pickle
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark import RDD, Broadcast, StorageLevel
from pyspark.sql import Column, DataFrame, Row

from dppspark.errors import InputError
from dppspark.mondrian.rows import BLOCK_ROWS, Expand, RowBlock, join_blocks, split_table
from dppspark.mondrian.selection.survey import hash_block
from dppspark.spark.mondrian.inputs import InputColumns

# Each task returns a number per cell on each pass, so tasks should be few and long.
_TASK_ROWS = 2_000_000
# Each level of a tree reduction merges about this many results.
_FAN_IN = 8
# Reading more inputs, or vectors of any length, may need the heap that a cache would fill.
_NARROW_INPUTS = 256


class SparkRows:
    """`Rows` in an RDD. A worker's `InputError` travels as a value, and the driver raises it."""

    def __init__(self, blocks: RDD, cleanup: ExitStack) -> None:
        self._blocks, self._cleanup = blocks, cleanup

    def flat_map(self, function: Expand, shared: Any, keep: bool) -> SparkRows:
        sent = self._cleanup.enter_context(self._broadcast(shared))
        mapped = SparkRows(
            self._blocks.flatMap(lambda block: function(sent.value, block)), self._cleanup
        )
        if keep:
            mapped.kept()._blocks.count()  # now and in parallel, since one task may read them next
        return mapped

    def reduce[T](
        self, function: Callable[[Any, Iterable[Any]], T], shared: Any, merge: Callable[[T, T], T]
    ) -> T:
        depth = 1
        while _FAN_IN**depth < self._blocks.getNumPartitions():
            depth += 1
        with self._broadcast(shared) as sent:
            summaries = self._blocks.mapPartitions(partial(_summarise, function, sent))
            merge_any = partial(_merge, merge)
            merged = summaries.treeAggregate(None, merge_any, merge_any, depth)
        return _unwrap(merged)

    def together[T](self, function: Callable[[Any, Iterable[Any]], T], shared: Any) -> T:
        # Kept blocks are only fetched. Others are first computed in parallel, then shuffled.
        one = self._blocks.coalesce(1, shuffle=not self._blocks.is_cached)
        with self._broadcast(shared) as sent:
            return _unwrap(one.mapPartitions(partial(_summarise, function, sent)).collect()[0])

    def kept(self, in_memory: bool = True) -> SparkRows:
        """Cache the blocks until the fit ends: on disk, or in memory as far as that goes."""
        # PySpark's usual level compresses, which doubles the time of a pass.
        level = StorageLevel.MEMORY_AND_DISK_DESER if in_memory else StorageLevel.DISK_ONLY
        self._blocks.persist(level)
        self._cleanup.callback(_release, self._blocks.unpersist)
        return self

    def balanced(self, rows: int) -> SparkRows:
        """Return these `rows` rows in at least one partition a core, and few more."""
        wanted = max(self._blocks.context.defaultParallelism, rows // _TASK_ROWS)
        if self._blocks.getNumPartitions() >= wanted:
            return SparkRows(self._blocks.coalesce(wanted), self._cleanup)
        # By value, not by position: a retried task may read the same rows in another order.
        dealt = self._blocks.flatMap(partial(_split_by_hash, wanted)).partitionBy(wanted, int)
        return SparkRows(dealt.values().mapPartitions(join_blocks), self._cleanup)

    @contextmanager
    def _broadcast(self, value: Any) -> Iterator[Broadcast]:
        sent = self._blocks.context.broadcast(value)
        try:
            yield sent
        finally:
            _release(sent.destroy)


@contextmanager
def read_rows(frame: DataFrame, inputs: InputColumns, label: Column) -> Iterator[SparkRows]:
    """Yield a frame's inputs and labels as cached blocks, and free all that the fit cached."""
    chosen = frame.select(*inputs.columns(frame), label.alias("label"))
    packed = chosen.mapInArrow(partial(_pack, inputs), "block string")
    is_narrow = inputs.schema is not None and len(inputs.schema.names) <= _NARROW_INPUTS
    with ExitStack() as cleanup:
        yield SparkRows(packed.rdd.map(_unpack), cleanup).kept(is_narrow)


def regroup(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join Arrow's small batches into blocks, so that each cut is drawn once for many rows."""
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in filter(len, batches):
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows + len(batch) > BLOCK_ROWS or size > 2**25:
            yield pa.Table.from_batches(waiting)
            waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _pack(inputs: InputColumns, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield each block as text, which reaches an RDD several times as fast as bytes do."""
    for block in _blocks(inputs, batches):
        yield pa.record_batch([pa.array([b64encode(pickle.dumps(block))], pa.string())], ["block"])


def _unpack(row: Row) -> RowBlock | InputError:
    return pickle.loads(b64decode(row[0]))


def _blocks(
    inputs: InputColumns, batches: Iterable[pa.RecordBatch]
) -> Iterator[RowBlock | InputError]:
    """Yield blocks up to the first fault, and then that."""
    try:
        for table in regroup(batches):
            matrix, labels = inputs.matrix(table.drop_columns("label")), table["label"].to_numpy()
            yield from split_table(matrix, labels)
    except InputError as error:
        yield error


def _release(free: Callable[[], object]) -> None:
    with suppress(Py4JError, ConnectionError):  # Spark has died, and its own error says why
        free()


def _split_by_hash(partitions: int, block: RowBlock) -> Iterator[tuple[int, RowBlock]]:
    targets = (hash_block(block, seed=0) % np.uint64(partitions)).astype(np.int32)
    order = np.argsort(targets, kind="stable")
    ends = np.cumsum(np.bincount(targets, minlength=partitions))
    for target, rows in enumerate(np.split(order, ends[:-1])):
        if len(rows):
            yield target, RowBlock(block.inputs[rows], block.labels[rows])


def _summarise[T](
    function: Callable[[Any, Iterable[Any]], T], sent: Broadcast, blocks: Iterable[Any]
) -> Iterator[T | InputError]:
    blocks = map(_unwrap, blocks)
    try:
        for first in blocks:  # runs once, or never for an empty partition
            yield function(sent.value, chain([first], blocks))
    except InputError as error:
        yield error


def _merge(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    if second is None or isinstance(first, InputError):
        return first
    if first is None or isinstance(second, InputError):
        return second
    try:
        return merge(first, second)
    except InputError as error:
        return error


def _unwrap(result: Any) -> Any:
    if isinstance(result, InputError):
        raise result
    if result is None:
        raise InputError("There are no rows to fit. Check the table, its filter and its labels.")
    return result
