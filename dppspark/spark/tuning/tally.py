"""What a user, or any group of users, scored at every point.

Scores are whole numbers of a small unit. Their sums are then exact in any order, so no way of
partitioning the users can turn a tie between two points into a win.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.spark.sums import fold_of, sum_vectors

UNIT = 2**18
_COUNTS = 3
_BATCH_BYTES, _BATCH_ROWS = 64 * 2**20, "spark.sql.execution.arrow.maxRecordsPerBatch"


class NoFeedbackError(InputError):
    """No user of a window can be scored."""


@dataclass(frozen=True)
class PointSums:
    """Rows of (users, clicks in each half, hits in each half by point, redundancy by point)."""

    rows: np.ndarray

    @classmethod
    def of_users(cls, clicks: np.ndarray, hits: np.ndarray, redundancy: np.ndarray) -> PointSums:
        """Pack arrays of shape (users, 2), (users, points, 2) and (users, points)."""
        scores = np.rint(np.hstack([hits[:, :, 0], hits[:, :, 1], redundancy]) * UNIT)
        return cls(np.column_stack([np.ones(len(clicks)), clicks, scores]).astype(np.int32))

    @classmethod
    def from_arrow(cls, packed: pa.BinaryArray) -> PointSums:
        """Undo `to_arrow`."""
        fixed = packed.cast(pa.binary(len(packed[0].as_py())))
        width = fixed.type.byte_width // 4
        rows = np.frombuffer(fixed.buffers()[1], np.int32).reshape(-1, width)
        return cls(rows[fixed.offset : fixed.offset + len(fixed)])

    def to_arrow(self) -> pa.BinaryArray:
        """Return each row as bytes, which Spark moves and caches much faster than an array."""
        kind = pa.binary(self.rows.shape[1] * 4)
        buffer = pa.py_buffer(np.ascontiguousarray(self.rows))
        return pa.Array.from_buffers(kind, len(self.rows), [None, buffer]).cast(pa.binary())

    def total(self) -> PointSums:
        """Return the sum of the rows, as a tally of one row."""
        return PointSums(self.rows.sum(axis=0, keepdims=True, dtype=np.int64))

    @property
    def users(self) -> np.ndarray:
        """(rows,)"""
        return self.rows[:, 0]

    @property
    def clicks(self) -> np.ndarray:
        """(rows, 2): the relevant items in each half of the feedback."""
        return self.rows[:, 1:_COUNTS]

    @property
    def hits(self) -> np.ndarray:
        """(rows, 2, points): how many of those the slates hold, in expectation if sampled."""
        return self._scores()[:, :2] / UNIT

    @property
    def redundancy(self) -> np.ndarray:
        """(rows, points): the sum over users of their slate's mean pairwise cosine."""
        return self._scores()[:, 2] / UNIT

    def _scores(self) -> np.ndarray:
        return self.rows[:, _COUNTS:].reshape(len(self.rows), 3, -1)


@dataclass(frozen=True)
class Totals:
    """Tallies of all users, split by their hashed group and, apart from that, by segment."""

    folds: PointSums
    segments: PointSums
    segment_names: list[str]


@contextmanager
def small_batches(spark: SparkSession, points: int) -> Iterator[None]:
    """Bound the Arrow batches of tallies."""
    before = str(spark.conf.get(_BATCH_ROWS))
    most = _BATCH_BYTES // (4 * (_COUNTS + 3 * points))
    if 0 < int(before) <= most:
        yield
        return
    spark.conf.set(_BATCH_ROWS, most)
    try:
        yield
    finally:
        spark.conf.set(_BATCH_ROWS, before)


def add_up(tallies: DataFrame) -> Totals:
    """Sum a frame of `user_id`, `segment` and `tally`. Raise `NoFeedbackError` if it is empty."""
    keyed = tallies.select(fold_of(F.col("user_id")).alias("fold"), "segment", "tally")
    parts = keyed.mapInArrow(_partial_sums, "fold int, segment string, sums array<long>")
    sums = sum_vectors(parts, ["fold", "segment"])
    if not sums:
        raise NoFeedbackError(
            "feedback: no user has both a click and candidates. Check the user ids and the dates."
        )
    folds = np.array([sums[key] for key in sorted(key for key in sums if key[1] is None)])
    names = sorted(segment for _, segment in sums if segment is not None)
    segments = np.array([sums[None, name] for name in names]).reshape(len(names), folds.shape[1])
    return Totals(PointSums(folds), PointSums(segments), names)


def _partial_sums(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    sums: dict[tuple[str, object], np.ndarray] = {}
    for batch in filter(len, batches):
        rows = PointSums.from_arrow(batch["tally"]).rows
        for column in "fold", "segment":
            groups = pc.dictionary_encode(batch[column])
            codes = groups.indices.fill_null(-1).to_numpy()
            for code, key in enumerate(groups.dictionary.to_pylist()):
                part = rows[codes == code].sum(axis=0, dtype=np.int64)
                sums[column, key] = sums.get((column, key), 0) + part
    schema = pa.schema({"fold": pa.int32(), "segment": pa.string(), "sums": pa.list_(pa.int64())})
    found = [{column: key, "sums": vector} for (column, key), vector in sums.items()]
    yield pa.RecordBatch.from_pylist(found, schema)
