"""Ratios of totals, with errors that treat all of a user's nights as one draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.spark.evaluation.results import Estimate

Ratio = tuple[str, str]
"""The columns whose totals are a numerator and a denominator."""


@dataclass(frozen=True)
class Moments:
    """The means and covariances of some columns of a table with one row per user."""

    columns: Sequence[str]
    users: int
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def by(cls, frame: DataFrame, key: str, columns: Sequence[str]) -> dict[str | None, Moments]:
        """Return the moments of the rows with each value of `key`, in one Spark job."""
        pairs = combinations_with_replacement(columns, 2)
        means = ", ".join(f"avg({column})" for column in columns)
        covariances = ", ".join(f"covar_samp({a}, {b})" for a, b in pairs)
        sums = F.count("*"), F.expr(f"array({means})"), F.expr(f"array({covariances})")
        found = {}
        for name, users, mean, upper in frame.groupBy(key).agg(*sums).collect():
            matrix, (i, j) = np.empty((len(mean), len(mean))), np.triu_indices(len(mean))
            matrix[i, j] = matrix[j, i] = np.array(upper, dtype=float)
            found[name] = cls(columns, users, np.array(mean), matrix)
        return found

    def total(self, column: str) -> float:
        return float(self.users * self.means[self.columns.index(column)])

    def ratio(self, of: Ratio, less: Ratio | None = None) -> Estimate:
        """Estimate a ratio, or the difference of two, by the delta method."""
        value, gradient = self._linearised(of)
        if less:
            other, slope = self._linearised(less)
            value, gradient = value - other, gradient - slope
        variance = np.maximum(gradient @ self.covariances @ gradient, 0) / self.users
        return Estimate.around(value, np.sqrt(variance), self.users)

    def _linearised(self, ratio: Ratio) -> tuple[float, np.ndarray]:
        """Return r = mean(a) / mean(b), and its gradient (e_a - r e_b) / mean(b)."""
        a, b = (np.eye(len(self.columns))[self.columns.index(name)] for name in ratio)
        bottom = b @ self.means or np.nan
        value = a @ self.means / bottom
        return value, (a - value * b) / bottom
