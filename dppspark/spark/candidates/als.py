"""Item vectors learned from the users' histories."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from dppspark.spark.arrow import as_lists, collect_arrow, whole_column
from dppspark.spark.candidates.factors import AlsSettings, item_factors
from dppspark.spark.candidates.history import Histories
from dppspark.spark.candidates.keys import values_at

_BUCKETS = 2**20


@dataclass(frozen=True)
class ItemVectors:
    """A row of `vectors` for each of the sorted item `keys`."""

    keys: np.ndarray
    vectors: np.ndarray

    def __call__(self, keys: pa.Array | np.ndarray) -> np.ndarray:
        """Return the vectors of some items, with zeros for an unknown one."""
        return values_at(np.asarray(keys), self.keys, self.vectors)


def learn_item_vectors(
    histories: DataFrame, keys: np.ndarray, share: float, settings: AlsSettings
) -> ItemVectors:
    """Fit ALS on the driver, to the likes of a hashed `share` of the users for the items `keys`.

    Users and items are put in the order of their keys, so partitioning changes no bit.
    """
    user = F.xxhash64(F.col("user_id").cast("string"))
    sample = histories.where(F.pmod(user, F.lit(_BUCKETS)) < _BUCKETS * share)
    strengths = _collect_likes(sample.select(user.alias("user"), "history"), keys)
    return ItemVectors(keys, item_factors(strengths, settings))


def _collect_likes(histories: DataFrame, keys: np.ndarray) -> sparse.csr_array:
    """Return the strengths, (users with a like, items)."""

    def likes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            liked, strengths, _ = Histories(batch["history"], keys).liked()
            counts = np.diff(liked.offsets)
            lists = [as_lists(counts, pa.array(flat)) for flat in (liked.values, strengths)]
            rows = pa.record_batch([batch["user"], *lists], ["user", "items", "strengths"])
            yield rows.filter(counts > 0)

    schema = "user long, items array<int>, strengths array<float>"
    table = collect_arrow(histories.mapInArrow(likes, schema)).sort_by("user")
    items, strengths = whole_column(table["items"]), whole_column(table["strengths"])
    parts = [part.to_numpy() for part in (strengths.flatten(), items.flatten(), items.offsets)]
    return sparse.csr_array(tuple(parts), (len(table), len(keys)))
