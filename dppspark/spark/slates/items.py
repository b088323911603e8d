"""The items table, in the form that workers read: id, features and what the rules say."""

from collections.abc import Iterator
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, NumericType, StructType, UserDefinedType

from dppspark.errors import InputError
from dppspark.spark.columns import named, require_columns, type_of
from dppspark.spark.ids import match_ids
from dppspark.spark.slates.item_rules import RuleLimits, rule_columns
from dppspark.spark.slates.rules import Columns, Rules


class ItemTable(NamedTuple):
    frame: DataFrame  # item_id, features, the `rule_columns`, [max_slates], [content_key]
    rows: int
    size: int  # about how many bytes it takes in memory
    limits: RuleLimits


def item_table(items: DataFrame, columns: Columns, rules: Rules, id_type: DataType) -> ItemTable:
    """Check and measure the items, in one Spark job. Rows with no id or features are left out."""
    require_columns(items, [columns.item, columns.features], "items")
    rules.check(items)
    usable = items.where(named(columns.item).isNotNull() & named(columns.features).isNotNull())
    frame = usable.select(
        named(columns.item).alias("item_id"),
        feature_column(items, columns.features).alias("features"),
        *rule_columns(items, rules),
        *_optional_columns(items, rules),
    )
    frame, count, size = _measured(match_ids(frame, "item_id", id_type, "items"))
    for banned in rules.tables("exclude", columns, for_everyone=True):
        ids = banned.select(named(columns.item).alias("item_id"), F.lit(True).alias("banned"))
        allowed = F.col("eligible") if "eligible" in frame.columns else F.lit(True)
        frame = frame.join(
            match_ids(ids, "item_id", id_type, "exclude").distinct(), "item_id", "left"
        )
        frame = frame.withColumn("eligible", allowed & F.col("banned").isNull()).drop("banned")
    return ItemTable(frame, count, size, RuleLimits.of(items, rules))


def _optional_columns(items: DataFrame, rules: Rules) -> Iterator[Column]:
    if name := rules.max_slates:
        if not isinstance(kind := type_of(items, name), NumericType):
            raise InputError(f"items: max_slates, {name!r}, is {kind.simpleString()}, not numbers.")
        most, unlimited = named(name).cast("double"), F.lit(float("inf"))
        yield F.greatest(F.least(most, unlimited), F.lit(0.0)).alias("max_slates")  # NaN is last
    if "content_key" in items.columns:
        key = F.col("content_key")
        yield F.when(key.isNotNull(), F.xxhash64(key)).otherwise(0).alias("content_key")


def feature_column(items: DataFrame, name: str) -> Column:
    """Return features as `array<float>`, or as a struct of `size`, `indices` and `values`.

    Among ML vectors, a dense one has null indices.
    """
    kind, column = type_of(items, name), named(name)
    if isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType):
        return column.cast("array<float>")
    if isinstance(kind, UserDefinedType) and kind.simpleString() == "vector":
        column = F.unwrap_udt(column)
        size = F.coalesce(column["size"], F.size(column["values"]))
    elif isinstance(kind, StructType) and {"indices", "values"} <= set(kind.names):
        size = F.lit(0)
    else:
        raise InputError(
            f"items: {name!r} is {kind.simpleString()}, but features must be an array of numbers, "
            "an ML vector, or a struct of indices and values."
        )
    fields = {
        "size": size,
        "indices": column["indices"].cast("array<int>"),
        "values": column["values"].cast("array<float>"),
    }
    # `when` makes each field nullable. Arrow refuses a null struct that has a required field.
    present = named(name).isNotNull()
    return F.struct(*(F.when(present, value).alias(key) for key, value in fields.items()))


def _measured(frame: DataFrame) -> tuple[DataFrame, int, int]:
    """Measure the items, and turn vectors that are all dense into arrays."""
    features = F.col("features")
    is_array = isinstance(frame.schema["features"].dataType, ArrayType)
    values = features if is_array else features["values"]
    width = F.size(values) if is_array else features["size"]
    count, total, sparse, least, most = frame.agg(
        F.count("*"),
        F.sum(F.size(values)),
        F.lit(0) if is_array else F.count(features["indices"]),
        F.min(width),
        F.max(width),
    ).collect()[0]
    if not count:
        raise InputError("items: no row has both an id and features.")
    if least != most:
        ids = {row[0]: row[1] for row in frame.groupBy(width).agg(F.min("item_id")).collect()}
        raise InputError(
            f"items: feature vectors differ in length. Item {ids[least]!r} has {least} values "
            f"and item {ids[most]!r} has {most}."
        )
    size = (8 if sparse else 4) * total + 8 * len(frame.columns) * count
    return frame if sparse else frame.withColumn("features", values), count, size
