"""What a night's slates are expected to earn, and how much of the catalogue they use."""

from dataclasses import dataclass
from math import exp, log

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

MEASURES = ("expected_precision", "top_k_precision", "redundancy")
_UNIT = 1e9


@dataclass(frozen=True)
class SlateFigures:
    """Figures over all the users who have a slate.

    Attributes:
        expected_precision: The mean probability of a slate's k places. None without probabilities.
        top_k_precision: The same for top-k, under each user's own rules.
        redundancy: The mean cosine of two items of a slate.
        distinct_items: How many items are in some slate.
        effective_items: The exponential of the entropy of the items' shares of all places.
        commonest_share: The share of slates that hold the commonest item.
    """

    expected_precision: float | None
    top_k_precision: float | None
    redundancy: float
    distinct_items: int
    effective_items: float
    commonest_share: float


def slate_figures(slates: DataFrame) -> SlateFigures:
    """Measure `Served.slates` in one query."""
    # Sums of whole numbers are exact in any order.
    whole = [F.rint(F.col(name) * _UNIT).cast("long").alias(name) for name in MEASURES]
    rows = slates.select("item_id", *whole)
    places = rows.select(*MEASURES, F.posexplode("item_id").alias("slot", "item"))
    leads, count = F.col("slot") == 0, F.col("count")  # a slate's first place stands for it
    by_item = places.groupBy("item").agg(
        F.count("*").alias("count"),
        F.count_if(leads).alias("users"),
        *[F.sum(F.when(leads, F.col(name))).alias(name) for name in MEASURES],
    )
    items, most, total, spread, users, *sums = by_item.agg(
        F.count("*"),
        F.max(count),
        F.sum(count),
        F.sum((count * F.log(count)).cast("decimal(28, 9)")),
        *[F.sum(name) for name in ("users", *MEASURES)],
    ).collect()[0]
    if not items:
        return SlateFigures(None, None, 0.0, 0, 0.0, 0.0)
    ours, top_k, redundancy = (None if value is None else value / _UNIT / users for value in sums)
    effective = exp(log(total) - float(spread) / total)
    return SlateFigures(ours, top_k, redundancy or 0.0, items, effective, most / users)
