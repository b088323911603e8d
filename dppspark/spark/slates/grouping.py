"""Candidates as one row per user: `item_id`, and a parallel array `score_i` for each component."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, FloatType, NumericType, StringType, StructType

from dppspark.errors import InputError
from dppspark.spark.columns import named, refusal, require_columns, type_of
from dppspark.spark.ids import converted
from dppspark.spark.slates.rules import Columns


def score_names(count: int) -> list[str]:
    """Return the names of the grouped score columns."""
    return [f"score_{index}" for index in range(count)]


def group_candidates(
    candidates: DataFrame, scores: Sequence[str], columns: Columns, known_type: DataType
) -> DataFrame:
    """Return user_id, item_id, the scores, `fallback`, and `null_items`, a count of lost rows.

    `known_type` is that of the ids in the items table.
    """
    require_columns(candidates, [columns.user], "candidates")
    marked = "fallback" in candidates.columns and "fallback" not in scores
    fields = _fields(candidates, scores, columns)
    rows = candidates.select(
        named(columns.user).alias("user_id"),
        *[
            field.alias(n)
            for field, n in zip(fields, ["item_id", *score_names(len(scores))], strict=True)
        ],
        (F.col("fallback").cast("boolean") if marked else F.lit(False)).alias("fallback"),
    )
    kind = rows.schema["item_id"].dataType
    values = [_score(rows, index, name) for index, name in enumerate(scores)]
    if isinstance(kind, ArrayType):
        ids = F.col("item_id")
        if _needs_check(kind.elementType, known_type):
            ids = F.transform(ids, lambda one: _checked(one, known_type))
        return _merge_lists(rows, ids, values, scores)
    ids = _checked(F.col("item_id"), known_type) if _needs_check(kind, known_type) else None
    return _collect_rows(rows, F.col("item_id") if ids is None else ids, values)


def _fields(candidates: DataFrame, scores: Sequence[str], columns: Columns) -> list[Column]:
    """Return the item and score columns, looking inside a list of structs such as ALS returns."""
    nested = [
        (field.name, field.dataType.elementType.names)
        for field in candidates.schema
        if isinstance(field.dataType, ArrayType)
        and isinstance(field.dataType.elementType, StructType)
    ]
    if columns.item.casefold() in map(str.casefold, candidates.columns) or len(nested) != 1:
        require_columns(candidates, [columns.item, *scores], "candidates")
        return [named(name) for name in (columns.item, *scores)]
    (name, inside), wanted = nested[0], [columns.item, *scores]
    if len(inside) == 2 and inside[1] == "rating":  # as ALS names them
        wanted = [inside[0], *["rating" if score == "score" else score for score in scores]]
    require_columns(candidates.select(F.inline(named(name))), wanted, f"candidates: {name}")
    return [named(name)[field] for field in wanted]


def _score(rows: DataFrame, index: int, name: str) -> Column:
    """Return a score column as floats or doubles, in a list if the items are in one."""
    column, kind = F.col(f"score_{index}"), type_of(rows, f"score_{index}")
    listed = isinstance(type_of(rows, "item_id"), ArrayType)
    element = kind.elementType if listed and isinstance(kind, ArrayType) else kind
    if not isinstance(element, NumericType) and element.simpleString() != "void":
        raise InputError(f"candidates: the score {name!r} is {kind.simpleString()}, not numbers.")
    target = "float" if isinstance(element, FloatType) else "double"
    missing = F.lit(float("nan")).cast(target)
    if not listed:
        return F.coalesce(column.cast(target), missing)
    if not isinstance(kind, ArrayType):
        return F.array_repeat(column.cast(target), F.size("item_id"))
    return F.coalesce(column.cast(f"array<{target}>"), F.array_repeat(missing, F.size("item_id")))


def _needs_check(found: DataType, known: DataType) -> bool:
    return isinstance(found, StringType) and isinstance(known, NumericType)


def _checked(ids: Column, known: DataType) -> Column:
    """Pass text ids through, but fail on one like "007" that the numeric items may mean as 7."""
    return F.when(converted(ids, StringType(), known, "candidates: item_id").isNotNull(), ids)


def _collect_rows(rows: DataFrame, ids: Column, scores: list[Column]) -> DataFrame:
    # One aggregate fills all its lists in the same order. They skip nulls, so they skip together.
    has_item = F.col("item_id").isNotNull()
    return rows.groupBy("user_id").agg(
        F.collect_list(ids).alias("item_id"),
        *[
            F.collect_list(F.when(has_item, score)).alias(name)
            for score, name in zip(scores, score_names(len(scores)), strict=True)
        ],
        F.coalesce(F.bool_and("fallback"), F.lit(False)).alias("fallback"),
        F.count_if(~has_item).alias("null_items"),
    )


def _merge_lists(
    rows: DataFrame, ids: Column, scores: list[Column], names: Sequence[str]
) -> DataFrame:
    """Join up the lists of a user who has several rows."""

    def parallel(score: Column, name: str) -> Column:
        unequal = refusal(
            *("candidates: user ", F.col("user_id"), " has ", F.size("item_id"), " items but "),
            *(F.size(score), f" values of {name!r}."),
        )
        checked = F.when(F.size(score) == F.size("item_id"), score).otherwise(unequal)
        return F.when(F.col("item_id").isNotNull(), checked)

    return (
        rows.repartition("user_id")
        .groupBy("user_id")
        .agg(
            F.flatten(F.collect_list(ids)).alias("item_id"),
            *[
                F.flatten(F.collect_list(parallel(score, name))).alias(alias)
                for score, name, alias in zip(scores, names, score_names(len(names)), strict=True)
            ],
            F.coalesce(F.bool_and("fallback"), F.lit(False)).alias("fallback"),
            F.lit(0).alias("null_items"),
        )
    )


def trim_lists(users: DataFrame, components: int, limit: int) -> DataFrame:
    """Keep each component's best `limit` candidates, and count the others as `trimmed`.

    A user keeps one more for each of their exclusions, which therefore cannot starve them.
    """
    names, most = ["item_id", *score_names(components)], F.lit(limit)
    if "exclude" in users.columns:
        most += F.greatest(F.size("exclude"), F.lit(0))

    def best(score: str) -> Column:
        worth = F.transform(
            score, lambda s: F.when(F.abs(s) < float("inf"), -s).otherwise(float("inf"))
        )
        ranked = F.sort_array(F.arrays_zip(worth.alias("worth"), *names))
        return F.slice(ranked, 1, most)

    def merged(name: str) -> Column:
        return F.coalesce(F.col("kept")[name], F.col(name)).alias(name)

    entries = F.concat(*[best(score) for score in names[1:]])
    kept = F.array_distinct(F.transform(entries, lambda entry: entry.dropFields("worth")))
    return users.withColumn("kept", F.when(F.size("item_id") > most, kept)).select(
        *[merged(name) if name in names else name for name in users.columns],
        F.when(F.col("kept").isNotNull(), F.size("item_id") - F.size("kept")).alias("trimmed"),
    )
