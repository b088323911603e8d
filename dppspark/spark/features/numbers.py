"""Numbers as features that are alike when their ranks are close.

The cosine of raw or standardised numbers would not do: it ignores size, and a DPP takes opposite
vectors for the same one. Ranks also make units and heavy tails harmless.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.spark.ids import id_hash

_BUMPS = 8
_SAMPLE = 20_000


def number_list(columns: Sequence[Column]) -> Column:
    """Return the columns as one list of doubles, with NaN for null."""
    return F.array(*(F.coalesce(column.cast("double"), F.lit(float("nan"))) for column in columns))


@dataclass(frozen=True)
class Ranks:
    """Each column's sorted distinct values, and their ranks from 0 to 1."""

    values: list[np.ndarray]
    ranks: list[np.ndarray]

    @classmethod
    def fit(cls, items: DataFrame, numbers: Column) -> Self:
        """Rank a sample of the `number_list` of `items`."""
        values, ranks = [], []
        for column in sample_numbers(items, numbers, _SAMPLE).T:
            distinct, counts = np.unique(column[np.isfinite(column)], return_counts=True)
            values.append(distinct)
            ranks.append((counts.cumsum() - counts / 2) / max(int(counts.sum()), 1))
        return cls(values, ranks)

    def __call__(self, column: pa.Array) -> np.ndarray:
        """Encode each number as a unit bump around its rank, and a missing one as zeros."""
        matrix = number_matrix(column)
        rows = np.zeros((*matrix.shape, _BUMPS))
        for number, (values, ranks) in enumerate(zip(self.values, self.ranks, strict=True)):
            if len(values):
                known = ~np.isnan(matrix[:, number])
                position = np.interp(matrix[known, number], values, ranks) * (_BUMPS - 1)
                bumps = np.exp(-((position[:, None] - np.arange(_BUMPS)) ** 2) / 2)
                rows[known, number] = bumps / np.linalg.norm(bumps, axis=1, keepdims=True)
        return rows.reshape(len(matrix), -1)


def sample_numbers(items: DataFrame, numbers: Column, size: int) -> np.ndarray:
    """Return the `number_list` of a hashed sample, which does not depend on partitioning."""
    sample = items.orderBy(id_hash("item_id")).limit(size).select(numbers).toArrow()
    return number_matrix(sample.column(0).combine_chunks())


def number_matrix(column: pa.Array) -> np.ndarray:
    """Return a column of `number_list` as (items, numbers)."""
    return column.flatten().to_numpy().reshape(len(column), -1)
