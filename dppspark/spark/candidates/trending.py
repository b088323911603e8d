"""How popular each item is now: its users, each fading with the time since their last like."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from dppspark.spark.arrow import collect_arrow, dense_rows, whole_column
from dppspark.spark.candidates.history import DAY

HALF_LIVES = (1 / 12, 0.25, 1.0, 3.0, 9.0, 27.0)
_TRIAL_DAYS = 3.0
_ALL_TIME_SHARE = 0.02  # keeps an order among items whose recent count has faded to nothing
_UNIT = 2**24  # integer sums do not depend on the order of rows


class Activity(NamedTuple):
    """The columns of `Trend.activity` as arrays, in the order of the keys."""

    keys: np.ndarray
    users: np.ndarray
    counts: np.ndarray

    @classmethod
    def collect(cls, activity: DataFrame) -> Self:
        table = collect_arrow(activity).sort_by("key")
        counts = whole_column(table["counts"])
        rows = dense_rows(counts, len(counts[0]))
        return cls(table["key"].to_numpy(), table["users"].to_numpy(), rows)


@dataclass(frozen=True)
class Trend:
    """Decayed counts at each of `half_lives` (in days), for a log from `first` to `last`.

    Both times are Unix seconds. Ages count from `last`, so an old log still has a trend.
    """

    first: int
    last: int
    half_lives: tuple[float, ...] = HALF_LIVES

    def activity(self, histories: DataFrame) -> DataFrame:
        """Return `key`, `users` and `counts` for each item of `histories`.

        The list `counts` has the decayed counts now, then those at the start of a trial period
        that ends the log, then the users in that period.
        """
        trial = self.last - int(min(_TRIAL_DAYS * DAY, (self.last - self.first) / 4))
        counts = [_decayed(now, life) for now in (self.last, trial) for life in self.half_lives]
        counts.append(F.count(F.when(F.col("time") > trial, 1)))
        entries = histories.select(F.inline("history"))
        likes = entries.select("key", F.when(F.col("strength") > 0, F.col("time")).alias("time"))
        return likes.groupBy("key").agg(
            F.count("time").alias("users"), F.array(*counts).cast("array<float>").alias("counts")
        )

    def most_active(self, activity: DataFrame, count: int) -> DataFrame:
        """Keep the `count` rows with the highest count at the longest half-life."""
        slowest = F.col("counts")[len(self.half_lives) - 1]
        rank = F.row_number().over(Window.orderBy(slowest.desc(), F.desc("users"), "key"))
        return activity.withColumn("rank", rank).where(F.col("rank") <= count).drop("rank")

    def scores(self, users: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
        """Return each item's trending score, and the half-life that gave it.

        That half-life is the one whose counts before the trial period have the highest cosine
        with the counts in it. News needs hours, and a shop days.
        """
        now, before = np.split(counts[:, :-1].astype(np.float64), 2, axis=1)
        fit = counts[:, -1] @ before / np.maximum(np.linalg.norm(before, axis=0), 1e-30)
        best = max(range(len(fit)), key=lambda n: (fit[n], n))
        all_time = users * (now[:, best].sum() / max(users.sum(), 1))
        return now[:, best] + _ALL_TIME_SHARE * all_time, self.half_lives[best]


def _decayed(now: int, half_life: float) -> Column:
    weight = F.exp((F.col("time") - now) * float(np.log(2) / (half_life * DAY)))
    whole = F.when(F.col("time") <= now, (weight * _UNIT).cast("long")).otherwise(0)
    return F.sum(whole) / _UNIT
