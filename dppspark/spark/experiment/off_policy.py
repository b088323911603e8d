"""What another setting would have earned, from sampled slates and their propensities.

A published item that the other setting also shows gets the weight 1 / propensity, and any other
none. The estimate is the weighted share of hits (self-normalised inverse propensity scoring). It
assumes that an item's chance of a hit does not depend on its rank or on the rest of its slate.
"""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.spark.columns import refusal
from dppspark.spark.evaluation.results import Estimate
from dppspark.spark.experiment.moments import Moments
from dppspark.spark.experiment.outcomes import PLACE, SLATE

COLUMNS = ("places", "hits", "wanted", "weight", "weighted_hits", "squared_hits")
# With fewer, a few large weights decide the estimate and its interval is too narrow.
MIN_EFFECTIVE_HITS = 50
# The weights should add up to the other setting's places. Its interval must reach within the first
# of these distances from that, and its value within the second.
_SUPPORT_BIAS, _SUPPORT_NOISE = 0.02, 0.1


@dataclass(frozen=True)
class OffPolicy:
    """The estimate for one other setting.

    Attributes:
        precision: What it would have earned.
        gain: That, less the precision of the published slates of the same users and dates.
        support: The share of its places that the published slates could have shown.
        effective_hits: How many hits of equal weight would be as informative.
        doubt: Why the data cannot tell, or None if the estimate can be trusted.
    """

    precision: Estimate
    gain: Estimate
    support: Estimate
    effective_hits: float
    doubt: str | None

    @classmethod
    def of(cls, users: Moments) -> OffPolicy:
        """Estimate from the moments of `COLUMNS`."""
        weighted, support = ("weighted_hits", "weight"), users.ratio(("weight", "wanted"))
        effective = users.total("weighted_hits") ** 2 / (users.total("squared_hits") or 1)
        gain = users.ratio(weighted, less=("hits", "places"))
        return cls(users.ratio(weighted), gain, support, effective, _doubt(support, effective))


def off_policy(places: DataFrame, likes: DataFrame, other: DataFrame, name: str) -> OffPolicy:
    """Estimate the precision of the `other` places, from the published ones and their `likes`."""
    chance = F.col("propensity")
    wrong = refusal("slates: a propensity is ", chance, ". It must be above 0 and at most 1.")
    inverse = F.when((chance > 0) & (chance <= 1 + 1e-9), 1 / chance).otherwise(wrong)
    wanted = other.select(*PLACE, F.lit(1).alias("wanted")).distinct()
    rows = places.where(chance.isNotNull()).join(likes, PLACE, "left").join(wanted, PLACE, "full")
    weight = F.when(chance.isNotNull(), inverse * F.coalesce("wanted", F.lit(0))).otherwise(0)
    hit = F.col("likes").isNotNull().cast("int")
    values = chance.isNotNull().cast("int"), hit, F.col("wanted"), weight, weight * hit
    sums = map(F.sum, (*values, weight * weight * hit))
    slates = rows.groupBy(*SLATE).agg(*(s.alias(c) for s, c in zip(sums, COLUMNS, strict=True)))
    users = slates.where("places > 0 AND wanted > 0").groupBy("user_id")
    totals = users.agg(*(F.sum(column).alias(column) for column in COLUMNS))
    if found := Moments.by(totals.withColumn("name", F.lit(name)), "name", COLUMNS):
        return OffPolicy.of(found[name])
    raise InputError(
        f"{name}: no user and run_date has both one of these slates and a published slate with "
        'propensities. Publish with mode = "sample" and propensities = true.'
    )


def _doubt(support: Estimate, effective_hits: float) -> str | None:
    if support.high < 1 - _SUPPORT_BIAS or support.value < 1 - _SUPPORT_NOISE:
        return (
            f"the published slates speak for only {support.value:.0%} of its places; the rest "
            "hold items that were rarely or never shown to those users"
        )
    if support.low > 1 + _SUPPORT_BIAS or support.value > 1 + _SUPPORT_NOISE:
        return (
            f"its items were published {support.value:.2f} times as often as their propensities "
            "say; if it samples too, give it another seed"
        )
    if effective_hits < MIN_EFFECTIVE_HITS:
        return (
            f"the evidence is worth {effective_hits:.0f} hits, and {MIN_EFFECTIVE_HITS} are "
            "needed; wait for more nights, or sample with more diversity"
        )
    return None
