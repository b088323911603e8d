"""Generated candidates and items as Parquet, for the Spark benchmarks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

USERS_PER_FILE = 12_500


@dataclass(frozen=True)
class Shop:
    """A workload.

    With `skewed`, list lengths are log-normal around `candidates`. With `popular`, an item is a
    candidate in inverse proportion to its rank, and otherwise all items are as likely.
    """

    users: int = 50_000
    items: int = 20_000
    candidates: int = 200
    width: int = 64
    components: int = 1
    text_ids: bool = False
    skewed: bool = False
    popular: bool = False

    @property
    def scores(self) -> list[str]:
        return [f"score_{index}" for index in range(self.components)]

    def read(self, spark: SparkSession, folder: Path, table: str) -> DataFrame:
        """Return "items", or "wide", "long" or "shuffled" candidates. Each is written once."""
        path = folder / f"{table}-{'-'.join(str(int(value)) for value in vars(self).values())}"
        if not path.exists():
            path.mkdir()
            size = min(USERS_PER_FILE, self.users // 2)
            for first in range(0, self.users if table != "items" else 1, size):
                part = self._items() if table == "items" else self._candidates(first, size, table)
                pq.write_table(part, path / f"{first}.parquet", row_group_size=2**20)
        return spark.read.parquet(str(path))

    def _ids(self, numbers: np.ndarray) -> pa.Array:
        return pa.array(numbers + 10**9).cast(pa.string() if self.text_ids else pa.int64())

    def _items(self) -> pa.Table:
        rng, numbers = np.random.default_rng(0), np.arange(self.items)
        features = rng.standard_normal(self.items * self.width, np.float32)
        return pa.table(
            {
                "item_id": self._ids(numbers),
                "features": _lists(np.full(self.items, self.width), features),
                "category": rng.integers(20, size=self.items),
                "in_stock": rng.random(self.items) < 0.95,
            }
        )

    def _some_items(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self.popular:
            return rng.choice(self.items, count, replace=False)
        drawn = (self.items ** rng.random(4 * count)).astype(int)
        return np.array(list(dict.fromkeys(drawn.tolist()))[:count])

    def _candidates(self, first: int, size: int, form: str) -> pa.Table:
        rng = np.random.default_rng(first)
        counts = np.ceil(self.candidates * rng.lognormal(-self.skewed, 1.4 * self.skewed, size))
        counts = counts.astype(int).clip(max=self.items)
        ids = self._ids(np.concatenate([self._some_items(n, rng) for n in counts]))
        lists = {"item_id": ids} | {name: rng.random(len(ids)) for name in self.scores}
        users = np.arange(first, first + size)
        if form != "wide":
            rows = pa.table({"user_id": self._ids(np.repeat(users, counts))} | lists)
            return rows.take(rng.permutation(len(rows))) if form == "shuffled" else rows
        arrays = {name: _lists(counts, values) for name, values in lists.items()}
        return pa.table({"user_id": self._ids(users)} | arrays)


def _lists(counts: np.ndarray, values: object) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(0, counts.cumsum()).astype(np.int32), values)
