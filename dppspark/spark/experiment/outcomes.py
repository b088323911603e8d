"""What users did while each of their slates was live."""

from collections.abc import Sequence
from datetime import date

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.spark.columns import require_columns, type_of
from dppspark.spark.ids import match_pairs
from dppspark.spark.values import as_number, try_cast

SLATE = ["user_id", "run_date"]
PLACE = [*SLATE, "item_id"]
TOTALS = ("slates", "places", "hits", "slates_hit", "slates_active", "likes", "value")
EVERYONE = "all"


def slate_places(slates: DataFrame, name: str) -> DataFrame:
    """Return `user_id`, `run_date`, `item_id`, `arm` and `propensity`, which may be null."""
    require_columns(slates, PLACE, name)
    present = set(map(str.casefold, slates.columns))
    arm = F.col("arm") if "arm" in present else F.lit(None)
    chance = as_number(slates, "propensity", name) if "propensity" in present else F.lit(None)
    return slates.select(
        F.col("user_id").alias("user_id"),
        try_cast("run_date", "date").alias("run_date"),
        F.col("item_id").alias("item_id"),
        arm.cast("string").alias("arm"),
        chance.cast("double").alias("propensity"),
    ).dropna(subset=["user_id", "item_id"])


def with_ids_of(places: DataFrame, frame: DataFrame, name: str) -> DataFrame:
    """Give `frame` the id types of `places`."""
    return match_pairs(frame, type_of(places, "user_id"), type_of(places, "item_id"), name)


def published_dates(places: DataFrame) -> tuple[list[date], list[date]]:
    """Return all the dates, and those that have arms."""
    rows = places.groupBy("run_date").agg(F.count("arm")).collect()
    if not rows or any(day is None for day, _ in rows):
        raise InputError("slates: there are no rows, or some run_date is not a date.")
    return sorted(day for day, _ in rows), sorted(day for day, arms in rows if arms)


def likes_by_slate(likes: DataFrame, dates: Sequence[date], days: int | None) -> DataFrame:
    """Total each user's likes of each item by the `run_date` that was live at the time."""
    day = F.to_date("time")
    live = F.array_max(F.filter(_dates(dates), lambda published: published <= day))
    likes = likes.withColumn("run_date", live).where(F.col("run_date").isNotNull())
    if days is not None:
        likes = likes.where(F.datediff(day, "run_date") < days)
    return likes.groupBy(*PLACE).agg(F.count("*").alias("likes"), F.sum("value").alias("value"))


def user_totals(places: DataFrame, likes: DataFrame) -> DataFrame:
    """Return each user's `TOTALS`, and their `arm`, which is null if they had several."""
    rows = places.withColumn("shown", F.lit(True)).unionByName(likes, allowMissingColumns=True)
    items = _merged(rows.repartition("user_id"))
    slates = items.groupBy(*SLATE).agg(
        F.min("first").alias("first"),
        F.max("last").alias("last"),
        F.count("shown").alias("places"),
        F.count_if(F.col("shown") & F.col("likes").isNotNull()).alias("hits"),
        *(F.coalesce(F.sum(name), F.lit(0)).alias(name) for name in ("likes", "value")),
    )
    return (
        slates.where("places > 0")
        .groupBy("user_id")
        .agg(
            F.when(F.min("first") == F.max("last"), F.min("first")).alias("arm"),
            F.count("*").alias("slates"),
            F.count_if(F.col("hits") > 0).alias("slates_hit"),
            F.count_if(F.col("likes") > 0).alias("slates_active"),
            *(F.sum(name).alias(name) for name in ("places", "hits", "likes", "value")),
        )
    )


def _merged(rows: DataFrame) -> DataFrame:
    arm = F.when(F.col("shown"), F.coalesce("arm", F.lit(EVERYONE)))
    return rows.groupBy(*PLACE).agg(
        F.min(arm).alias("first"),
        F.max(arm).alias("last"),
        *(F.max(name).alias(name) for name in ("shown", "likes", "value")),
    )


def _dates(dates: Sequence[date]) -> Column:
    return F.expr(f"array({', '.join(f'DATE {day.isoformat()!r}' for day in dates)})")
