"""One row per item, from a table that may repeat or contradict itself."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from dppspark.spark.columns import named


def one_row_per_item(items: DataFrame, described_by: Sequence[str], dated: bool) -> DataFrame:
    """Keep one whole row of each item, and add `conflicting`: whether its descriptions differ.

    A description is the values of `described_by`. The row kept has the fullest description, then
    the latest `time` if the table is `dated`, then the commonest description. A hash of the row
    settles what is left, so the order of rows never does.
    """
    item = Window.partitionBy("item_id")
    description = F.col("_description")
    filled = sum((named(name).isNotNull().cast("int") for name in described_by), F.lit(0))
    preference = [
        filled.desc(),
        *([F.desc("time")] if dated else []),
        F.desc("_repeats"),
        description,
        _digest(items, items.columns),
    ]
    return (
        items.withColumn("_description", _digest(items, described_by))
        .repartition("item_id")
        .withColumn("_repeats", F.count("*").over(Window.partitionBy("item_id", description)))
        .withColumn("conflicting", F.count("*").over(item) > F.col("_repeats"))
        .withColumn("_place", F.row_number().over(item.orderBy(*preference)))
        .where(F.col("_place") == 1)
        .drop("_description", "_repeats", "_place")
    )


def _digest(items: DataFrame, names: Sequence[str]) -> Column:
    fields = items.select(*map(named, names)).schema
    columns = [
        F.to_json(F.struct(named(field.name)))
        if _is_unhashable(field.simpleString())
        else named(field.name)
        for field in fields
    ]
    return F.xxhash64(F.lit(0), *columns)


def _is_unhashable(type_name: str) -> bool:
    return "map<" in type_name or "variant" in type_name
