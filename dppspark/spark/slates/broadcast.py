"""How the catalogue, and other values, reach the workers."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from dppspark.errors import InputError
from dppspark.spark.arrow import lengths, runs
from dppspark.spark.slates.catalogue import Catalogue
from dppspark.spark.slates.items import ItemTable
from dppspark.spark.slates.mapped import Store, array_bytes, is_remote

Covered = tuple[pa.RecordBatch, Catalogue]  # users, and the catalogue
Reader = Callable[[Iterator[pa.RecordBatch]], Iterator[Covered]]  # of one partition

BROADCAST_SETTING = "spark.dppspark.broadcastMiB"
_CLUSTER_MIB = 256
_LOCAL_MIB = 768  # under the 1 GiB that Spark lets a job's results take
_CONNECT_MIB = 64  # there the catalogue travels inside the query's message
_PIECE_BYTES = 16 * 2**20
_CANDIDATES_AT_ONCE = 100_000  # few enough for the working arrays to stay in the cache


def broadcast_limit(frame: DataFrame) -> int:
    """Return the size in bytes up to which a value is held in each worker's own memory."""
    given = str(frame.sparkSession.conf.get(BROADCAST_SETTING, None) or _default_mib(frame))
    if not given.isdecimal():
        raise InputError(f"{BROADCAST_SETTING} must be a whole number of MiB, not {given!r}.")
    return int(given) * 2**20


def _default_mib(frame: DataFrame) -> int:
    if is_remote(frame.sparkSession):
        return _CONNECT_MIB
    context: Any = frame.sparkSession.sparkContext
    if not context.master.startswith("local"):
        return _CLUSTER_MIB
    # Here the heap shows how large the machine is. It holds a copy, and so does each core's worker.
    heap = context._jvm.java.lang.Runtime.getRuntime().maxMemory() // 2**20
    return min(max(heap // max(6, 2 * context.defaultParallelism), _CLUSTER_MIB), _LOCAL_MIB)


def share(frame: DataFrame, value: Any) -> Callable[[], Any]:
    """Return a function that gives `value` on the workers of `frame`'s session.

    Past the session's limit, an executor's workers map one copy of its arrays from files.
    """
    if array_bytes(value) <= broadcast_limit(frame):
        return _broadcast(frame, value)
    with Store(frame.sparkSession) as store:
        return _mapped(frame, store, value)


def _mapped(frame: DataFrame, store: Store, value: Any) -> Callable[[], Any]:
    mapped = _broadcast(frame, store.share(value))
    return lambda: mapped().value


def _broadcast(frame: DataFrame, value: Any) -> Callable[[], Any]:
    if is_remote(frame.sparkSession):
        return lambda: value
    variable = frame.sparkSession.sparkContext.broadcast(value)
    return lambda: variable.value


def share_catalogue(items: ItemTable, most_bytes: int | None = None) -> Callable[[], Catalogue]:
    """Collect the items, and return a function that gives their catalogue on the workers.

    Past `most_bytes`, or the session's limit, the features pass through files and not memory.
    """
    frame, pieces = items.frame, items.size // _PIECE_BYTES
    if items.size > (broadcast_limit(frame) if most_bytes is None else most_bytes):
        with Store(frame.sparkSession) as store:
            rows = store.collect(frame, items.size)
            return _mapped(frame, store, Catalogue.from_arrow(rows, items.limits, store.empty))
    if pieces > 4:  # the driver's heap holds several copies of each partition on its way
        frame = frame.repartition(pieces, "item_id")
    return _broadcast(frame, Catalogue.from_arrow(frame.toArrow(), items.limits))


def reader_of(catalogue: Callable[[], Catalogue]) -> Reader:
    """Return a reader that cuts users into pieces of a good size to decode."""

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[Covered]:
        items = catalogue()
        # Without an index, looking ids up costs a pass over the catalogue.
        at_once = max(_CANDIDATES_AT_ONCE, 0 if items.index else 4 * len(items.ids))
        for users in batches:
            counts = lengths(users["item_id"])
            yield from ((run, items) for run in runs(users, (counts.cumsum() - counts) // at_once))

    return read
