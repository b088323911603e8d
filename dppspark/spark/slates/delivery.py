"""How item features reach the workers while they are small enough to broadcast."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from dppspark.spark.arrow import collect_arrow, lengths
from dppspark.spark.slates.catalogue import Catalogue
from dppspark.spark.slates.items import ItemTable

Covered = tuple[pa.RecordBatch, Catalogue]  # users, and a catalogue with every item they mention
Reader = Callable[[Iterator[pa.RecordBatch]], Iterator[Covered]]  # of one partition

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

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[Covered]:
        for batch in batches:
            yield from beside(batch, catalogue())

    return read


def beside(users: pa.RecordBatch, catalogue: Catalogue) -> Iterator[Covered]:
    """Cut users into pieces of a good size to decode with `catalogue`."""
    # Looking ids up costs a pass over the catalogue, so a large one gets large pieces.
    at_once = max(_CANDIDATES_AT_ONCE, 4 * len(catalogue.ids))
    return ((piece, catalogue) for piece in by_candidates(users, at_once))


def by_candidates(users: pa.RecordBatch, most: int) -> Iterator[pa.RecordBatch]:
    """Cut users into pieces of about `most` candidates, or of one user who has more."""
    counts = lengths(users["item_id"])
    starts = np.unique((counts.cumsum() - counts) // most, return_index=True)[1].tolist()
    return (users.slice(start, end - start) for start, end in pairwise([*starts, len(users)]))
