"""What `evaluate` returns."""

from dataclasses import dataclass, field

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
    def around(cls, value: float, error: float, samples: float) -> Estimate:
        """Build Student's interval for an error that was estimated from `samples` values."""
        margin = stdtrit(samples - 1, 0.975) * error
        return cls(float(value), float(error), float(value - margin), float(value + margin))

    @classmethod
    def of_mean(cls, count: float, total: float, squares: float) -> Estimate:
        """Estimate a mean from the count, sum and sum of squares of its values."""
        mean = total / count
        variance = max(squares - total * mean, 0.0) / (count - 1) if count > 1 else np.nan
        return cls.around(mean, np.sqrt(variance / count), count)

    @classmethod
    def of_jackknife(cls, value: float, replicates: np.ndarray) -> Estimate:
        """Estimate a statistic's error from its values with each group of users left out."""
        groups = len(replicates)
        return cls.around(value, np.sqrt((groups - 1) * np.var(replicates)), groups)

    def minus(self, other: Estimate, samples: float, other_samples: float) -> Estimate:
        """Return Welch's interval for the difference of two estimates from different users."""
        parts, counts = np.square([self.error, other.error]), np.array([samples, other_samples])
        with np.errstate(invalid="ignore", divide="ignore"):
            freedom = parts.sum() ** 2 / (parts**2 / (counts - 1)).sum() if parts.any() else 1
        return self.around(self.value - other.value, np.sqrt(parts.sum()), freedom + 1)

    @property
    def sign(self) -> int:
        """1 if the whole interval is above zero, -1 if it is below, else 0."""
        return (self.low > 0) - (self.high < 0)

    def over(self, base: float) -> Estimate:
        """Return this as a share of a positive `base`."""
        return Estimate(*(number / base for number in vars(self).values()))


Estimates = dict[str, dict[str, Estimate]]
"""Estimates by method, then by metric."""


@dataclass(frozen=True)
class Evaluation:
    """Every metric of every method.

    Attributes:
        k: The slate size that was scored.
        users: How many users had a relevant item.
        baseline: The method that `gains` are measured from.
        metrics: `metrics[method][metric]`. A metric whose input was not given is absent.
        gains: The same, less the baseline's value.
        precision_by_size: For each method, the precision of its first 1, 2, ... k items.
        paired: Whether all users count for every method, and gains are paired by user. Otherwise
            each method is scored on its own users.
        users_by_method: How many users each method was scored on.
        precision_gains: `precision_gains[method][other]`, for every two methods.
    """

    k: int
    users: int
    baseline: str
    metrics: Estimates
    gains: Estimates
    precision_by_size: dict[str, list[Estimate]]
    paired: bool = True
    users_by_method: dict[str, int] = field(default_factory=dict)
    precision_gains: Estimates = field(default_factory=dict)

    def to_pandas(self) -> pd.DataFrame:
        """Return one row per method and metric: its value, its gain and their intervals."""
        return as_rows(self.metrics, self.gains, "method")

    def __str__(self) -> str:
        values = {
            method: {metric: estimate.value for metric, estimate in metrics.items()}
            for method, metrics in self.metrics.items()
        }
        table = pd.DataFrame(values).to_string(float_format="{:.4f}".format)
        arms = "" if self.paired else ", each method on its own users"
        return f"{self.users:,} users, k = {self.k}{arms}\n{table}"


def as_rows(metrics: Estimates, gains: Estimates, key: str) -> pd.DataFrame:
    """Return a row for each estimate, with its gain. `key` names the first column."""
    rows = []
    for name, estimates in metrics.items():
        for metric, own in estimates.items():
            row = {key: name, "metric": metric, **vars(own)}
            if gain := gains.get(name, {}).get(metric):
                row |= {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
            rows.append(row)
    return pd.DataFrame(rows)
