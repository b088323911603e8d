"""Items with their features, titles and tags."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.app.config.items import Items
from dppspark.app.inputs.reading import Sources
from dppspark.app.sources import as_number
from dppspark.errors import InputError
from dppspark.spark.columns import named
from dppspark.spark.features.blocks import (
    Block,
    dense_block,
    identity_block,
    rank_block,
    sparse_rows,
    suit_dense,
    token_blocks,
    vector_block,
)
from dppspark.spark.features.combine import with_features
from dppspark.spark.features.tokens import tag_list, word_list

_LEARNED = "_learned"
_TEXT = " (text)"  # ends the name of a text block, since a column may also serve as tags


def describe_items(sources: Sources) -> DataFrame:
    """Return item_id, `features`, `title`, any tag lists, and the table's other columns."""
    section, table = sources.config.items or Items.model_construct(), sources.items
    items = table.frame.drop("conflicting") if table else None
    if items is None or section.uses_learned:
        items = _with_learned(items, sources)
    with sources.stages("describe items"):
        size, rank = table.size if table else 0, sources.settings.als.rank
        return _with_title(_with_tags(_with_features(items, size, section, rank), section))


def _with_learned(items: DataFrame | None, sources: Sources) -> DataFrame:
    """Add the ALS vector, or zeros, to `items`. With no table, the items are those of the log."""
    assert sources.log is not None
    learned = sources.log.learned.select("item_id", F.col("vector").alias(_LEARNED))
    joined = learned if items is None else items.join(learned, "item_id", "left")
    zeros = F.array_repeat(F.lit(0.0).cast("float"), sources.settings.als.rank)
    return joined.withColumn(_LEARNED, F.coalesce(_LEARNED, zeros))


def _with_features(items: DataFrame, size: int, section: Items, rank: int) -> DataFrame:
    vectors = [*section.embedding, *[_LEARNED] * section.uses_learned]
    blocks, share = _blocks(items, size, section), section.individual_share
    if len(vectors) == 1 and not blocks and not share:  # nothing to combine
        return items.withColumn("features", named(vectors[0])).drop(*set(vectors) - {"features"})
    blocks |= {name: vector_block(items, name) for name in section.embedding}
    if section.uses_learned:
        blocks["learned"] = dense_block(F.col(_LEARNED), rank)
    parts = list(blocks.values())
    weights = [section.weights.get(name.removesuffix(_TEXT), 1.0) for name in blocks]
    if share:
        parts.append(identity_block(suit_dense(parts)))
        weights.append(sum(weights) * share / (1 - share))
    return with_features(items, parts, weights, spent=vectors)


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
