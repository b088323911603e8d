"""The item table, with one row and one feature vector per item."""

from dataclasses import dataclass
from datetime import date

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from dppspark.app.config.items import Items
from dppspark.app.inputs.log import Keep, Log
from dppspark.app.sources import as_number, as_time, read_source
from dppspark.app.sources.values import try_cast
from dppspark.errors import InputError
from dppspark.spark.columns import named, require_columns, type_of
from dppspark.spark.features.blocks import (
    Block,
    dense_block,
    rank_block,
    sparse_rows,
    token_blocks,
    vector_block,
)
from dppspark.spark.features.combine import with_features
from dppspark.spark.features.rows import one_row_per_item
from dppspark.spark.features.tokens import tag_list, word_list

_LEARNED = "_learned"
_TEXT = " (text)"  # ends the name of a text block, since a column may also serve as tags


@dataclass(frozen=True)
class ItemTable:
    """`frame` has one row per item, and `conflicting`: whether the item's rows disagreed."""

    frame: DataFrame
    size: int
    null_ids: int


def read_item_rows(spark: SparkSession, section: Items, before: date) -> DataFrame:
    """Read the rows of `[items]`, less those that `columns.time` dates on or after `before`."""
    rows = read_source(spark, section, "items", ("item",), ("title",), day=before)
    require_columns(rows, section.feature_columns, "items")
    for name in section.embedding:
        if isinstance(type_of(rows, name), StringType):
            rows = _with_parsed_vectors(rows, name)
    if "time" not in section.columns:
        return rows
    rows = rows.withColumn("time", as_time(rows, "time", "items", section.time_format))
    earlier = F.col("time") < F.lit(before.isoformat()).cast("timestamp")
    return rows.where(earlier | F.col("time").isNull())


def _with_parsed_vectors(rows: DataFrame, name: str) -> DataFrame:
    """Read text such as `[0.1, 0.2]`, which is how a CSV file holds an embedding."""
    parts = F.regexp_extract_all(named(name), F.lit(r"[^\s,;|\[\]()]+"), 0)
    rows = rows.withColumn(name, F.when(F.size(parts) > 0, parts))
    return rows.withColumn(name, try_cast(name, "array<float>"))


def item_table(rows: DataFrame, section: Items, keep: Keep) -> ItemTable:
    """Reduce `rows` to one per item. A table that has no repeats is not shuffled."""
    counts = rows.agg(F.count("*"), F.count("item_id"), F.count_distinct("item_id"))
    total, with_id, size = counts.collect()[0]
    if size == 0:
        raise InputError(f"items: {section.place} has no item. Check where under [items].")
    rows = rows.where(F.col("item_id").isNotNull())
    if with_id == size:
        return ItemTable(rows.withColumn("conflicting", F.lit(False)), size, total - with_id)
    described_by = [*section.feature_columns, *(["title"] if "title" in rows.columns else [])]
    unique = one_row_per_item(rows, described_by, dated="time" in section.columns)
    return ItemTable(keep(unique), size, total - with_id)


def describe_items(table: ItemTable | None, section: Items | None, log: Log | None) -> DataFrame:
    """Return item_id, `features`, `title`, any tag lists, and the table's other columns."""
    section = section or Items.model_construct()
    if table is None:
        assert log is not None
        items = log.activity.select("item_id")
    else:
        items = table.frame.drop("conflicting")
    blocks = _blocks(items, table.size if table else 0, section)
    vectors = list(section.embedding)
    if section.uses_learned:
        assert log is not None
        items, vectors = _with_learned(items, log), [*vectors, _LEARNED]
    items = _with_title(_with_tags(items, section))
    if not blocks and len(vectors) == 1:  # nothing to combine
        return items.withColumn("features", named(vectors[0])).drop(*set(vectors) - {"features"})
    blocks |= {name: vector_block(items, name) for name in section.embedding}
    if section.uses_learned:
        assert log is not None
        blocks["learned"] = dense_block(F.col(_LEARNED), log.settings.als.rank)
    weights = [section.weights.get(name.removesuffix(_TEXT), 1.0) for name in blocks]
    return with_features(items, list(blocks.values()), weights, spent=vectors)


def _blocks(items: DataFrame, size: int, section: Items) -> dict[str, Block]:
    """Return the blocks of the tags, text and numbers, by name."""
    tags = [tag_list(items, name, section.separator) for name in section.tags]
    words = [word_list(name) for name in section.text]
    names = [*section.tags, *(name + _TEXT for name in section.text)]
    blocks = dict(zip(names, token_blocks(items, size, tags, words), strict=True))
    for name in names:
        if blocks[name].sparse_width == 0:
            column = name.removesuffix(_TEXT)
            raise InputError(f"items: the column {column!r} is empty. Name another under [items].")
    if section.numeric:
        blocks["numeric"] = _numeric_block(items, section)
    return blocks


def _numeric_block(items: DataFrame, section: Items) -> Block:
    numbers = {name: as_number(items, name, "items") for name in section.numeric}
    if section.numeric_similarity == "rank":
        return rank_block(items, list(numbers.values()))
    from dppspark.spark.mondrian.similarity import laplace_features  # slow to import

    settings = section.mondrian
    cells = laplace_features(
        items.withColumns(numbers), list(numbers), settings.lifetime, settings.trees
    )
    return Block(cells, sparse_rows, None)


def _with_learned(items: DataFrame, log: Log) -> DataFrame:
    """Add the ALS vector, which is zeros for an item that nobody has liked."""
    zeros = F.array_repeat(F.lit(0.0).cast("float"), log.settings.als.rank)
    joined = items.join(log.factors.toDF("item_id", _LEARNED), "item_id", "left")
    return joined.withColumn(_LEARNED, F.coalesce(_LEARNED, zeros))


def _with_tags(items: DataFrame, section: Items) -> DataFrame:
    lists = {
        section.cap_column(name): tag_list(items, name, section.separator) for name in section.tags
    }
    if not lists:
        return items
    merged = F.array_distinct(F.concat(*map(named, lists)))
    return items.withColumns(lists).withColumn("tags", merged)


def _with_title(items: DataFrame) -> DataFrame:
    present = [name for name in ("title", "item_id") if name in map(str.lower, items.columns)]
    return items.withColumn("title", F.coalesce(*(F.col(name).cast("string") for name in present)))
