"""What `evaluate` returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    """A value, its standard error and its 95% interval. With one user the last three are NaN."""

    value: float
    error: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, error: float, samples: float) -> "Estimate":
        """Build Student's interval for an error that was estimated from `samples` values."""
        margin = stdtrit(samples - 1, 0.975) * error
        return cls(float(value), float(error), float(value - margin), float(value + margin))

    @classmethod
    def of_mean(cls, count: float, total: float, squares: float) -> "Estimate":
        """Estimate a mean from the count, sum and sum of squares of its values."""
        mean = total / count
        variance = max(squares - total * mean, 0.0) / (count - 1) if count > 1 else np.nan
        return cls.around(mean, np.sqrt(variance / count), count)

    @classmethod
    def of_jackknife(cls, value: float, replicates: np.ndarray) -> "Estimate":
        """Estimate a statistic's error from its values with each group of users left out."""
        groups = len(replicates)
        return cls.around(value, np.sqrt((groups - 1) * np.var(replicates)), groups)


Table = dict[str, dict[str, Estimate]]
"""Estimates by method, then by metric."""


@dataclass(frozen=True)
class Evaluation:
    """Every metric of every method.

    Attributes:
        k: The slate size that was scored.
        users: How many users had a relevant item. All of them count for every method.
        baseline: The method that `gains` are measured from.
        metrics: `metrics[method][metric]`. A metric whose input was not given is absent.
        gains: The same, less the baseline's value, with intervals paired by user.
        precision_by_size: For each method, the precision of its first 1, 2, ... k items.
    """

    k: int
    users: int
    baseline: str
    metrics: Table
    gains: Table
    precision_by_size: dict[str, list[Estimate]]

    def to_pandas(self) -> pd.DataFrame:
        """Return one row per method and metric: its value, its gain and their intervals."""
        rows = []
        for method, metrics in self.metrics.items():
            for metric, own in metrics.items():
                row = {"method": method, "metric": metric, **vars(own)}
                if gain := self.gains[method].get(metric):
                    row |= {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
                rows.append(row)
        return pd.DataFrame(rows)

    def __str__(self) -> str:
        values = {
            method: {metric: estimate.value for metric, estimate in metrics.items()}
            for method, metrics in self.metrics.items()
        }
        table = pd.DataFrame(values).to_string(float_format="{:.4f}".format)
        return f"{self.users:,} users, k = {self.k}\n{table}"
