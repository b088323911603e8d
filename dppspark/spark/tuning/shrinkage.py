"""Weights for segments and users, shrunk toward those of their parent.

With h(p) hits at point p out of n clicks, and a parent whose hit rate is r(p), the estimated hit
rate is (h(p) + s r(p)) / (n + s): the parent counts for s clicks. The shrinkage s is chosen by
picking points on each half of the feedback and scoring them on the other.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import inf, isinf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import IntegerType, StructField, StructType

from dppspark.spark.sums import pieces, sum_vectors
from dppspark.spark.tuning.tally import UNIT, PointSums

SHRINKAGES = tuple(4.0**power for power in range(9, -1, -1))
_STANDARD_ERRORS = 2.0
_USERS_AT_ONCE = 1024


@dataclass(frozen=True)
class Parents:
    """The hit rates that users are shrunk toward.

    Attributes:
        options: The points that may be chosen, the global answer first.
        cost: What the objective takes off the hit rate of each option.
        rates: (1 + segments, options): the hit rates of everyone, then of each segment.
        segments: The segments' names.
    """

    options: np.ndarray
    cost: np.ndarray
    rates: np.ndarray
    segments: tuple[str, ...] = ()

    def with_segments(self, names: list[str], tally: PointSums, shrinkage: float) -> Parents:
        """Add segments, each shrunk toward everyone."""
        rates = self.shrunk(tally, self.rates[:1], shrinkage)
        return replace(self, rates=np.vstack([self.rates[:1], rates]), segments=tuple(names))

    def shrunk(self, tally: PointSums, rates: np.ndarray, shrinkage: float) -> np.ndarray:
        """Return each row's estimated hit rates, from both halves of its feedback."""
        hits = tally.hits[:, :, self.options].sum(axis=1)
        return _shrink(hits, tally.clicks.sum(axis=1), rates, shrinkage)

    def choose(self, rates: np.ndarray) -> np.ndarray:
        """Return the position in `options` that each row of hit rates prefers."""
        return np.argmax(rates - self.cost, axis=1)

    def held_out_gains(self, tally: PointSums, rates: np.ndarray) -> np.ndarray:
        """Return (rows, SHRINKAGES): the hits gained over the parent's choice, on unseen halves."""
        hits, rows = tally.hits[:, :, self.options], np.arange(len(tally.rows))
        gains = np.zeros((len(rows), len(SHRINKAGES)))
        for seen, unseen in (0, 1), (1, 0):
            value = hits[:, unseen] - np.outer(tally.clicks[:, unseen], self.cost)
            gains -= value[rows, self.choose(rates)][:, None]
            for column, shrinkage in enumerate(SHRINKAGES):
                estimate = _shrink(hits[:, seen], tally.clicks[:, seen], rates, shrinkage)
                gains[:, column] += value[rows, self.choose(estimate)]
        return gains

    def of_users(
        self, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[tuple[pa.Array, PointSums, np.ndarray]]:
        """Yield users' ids, tallies and parents' hit rates, a bounded number at a time."""
        names = pa.array(self.segments, pa.string())
        for batch in batches:
            for part in pieces(batch, _USERS_AT_ONCE):
                parent = pc.index_in(part["segment"], value_set=names).fill_null(-1).to_numpy() + 1
                yield part["user_id"], PointSums.from_arrow(part["tally"]), self.rates[parent]


def segment_shrinkage(parents: Parents, segments: PointSums) -> float:
    """Return the shrinkage under which segments gain most, or infinity if none gains."""
    gains = parents.held_out_gains(segments, parents.rates[:1]).sum(axis=0)
    return SHRINKAGES[np.argmax(gains)] if gains.max() > 0 else inf


def user_shrinkage(parents: Parents, tallies: DataFrame) -> float:
    """Return the shrinkage under which users gain most, or infinity if no gain is clear.

    A gain is counted less two standard errors, since the best of ten noisy gains is usually
    positive even when all users are alike.
    """

    def gain_sums(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        sums = np.zeros((2, len(SHRINKAGES)), dtype=np.int64)
        for _, tally, rates in parents.of_users(batches):
            gains = parents.held_out_gains(tally, rates)
            sums += np.rint(np.array([gains, gains**2]) * UNIT).astype(np.int64).sum(axis=1)
        yield pa.RecordBatch.from_pydict({"sums": [sums.ravel()]})

    sums = sum_vectors(tallies.mapInArrow(gain_sums, "sums array<long>"))[()]
    gains, squares = sums.reshape(2, -1) / UNIT
    clear = gains - _STANDARD_ERRORS * np.sqrt(squares)
    return SHRINKAGES[np.argmax(clear)] if clear.max() > 0 else inf


def user_points(parents: Parents, tallies: DataFrame, shrinkage: float) -> DataFrame:
    """Return `user_id` and `point` for the users whose choice is not their parent's."""

    def choose(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for users, tally, rates in parents.of_users(batches):
            own = parents.choose(parents.shrunk(tally, rates, shrinkage))
            points = pa.array(parents.options[own], pa.int32())
            found = pa.RecordBatch.from_arrays([users, points], ["user_id", "point"])
            yield found.filter(pa.array(own != parents.choose(rates)))

    schema = StructType([tallies.schema["user_id"], StructField("point", IntegerType())])
    return tallies.mapInArrow(choose, schema)


def _shrink(
    hits: np.ndarray, clicks: np.ndarray, rates: np.ndarray, shrinkage: float
) -> np.ndarray:
    if isinf(shrinkage):
        return np.broadcast_to(rates, hits.shape)
    # A trace of the parent settles ties, and keeps a row with no clicks defined.
    shrinkage = max(shrinkage, 1e-9)
    return (hits + shrinkage * rates) / (clicks[:, None] + shrinkage)
