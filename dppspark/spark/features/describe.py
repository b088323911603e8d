"""Items with their features, titles and tags."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.relevance.vectors import ItemVectors
from dppspark.spark.columns import named
from dppspark.spark.features.blocks import (
    Block,
    identity_block,
    rank_block,
    suit_dense,
    token_blocks,
    vector_block,
)
from dppspark.spark.features.combine import with_features
from dppspark.spark.features.spec import FeatureSpec
from dppspark.spark.features.tokens import tag_list, word_list
from dppspark.spark.ids import id_hash
from dppspark.spark.values import as_number
lazy from dppspark.spark.mondrian.similarity import laplace_block  # slow to import

_TEXT = " (text)"  # ends the name of a text block, since a column may also serve as tags


def describe_items(
    items: DataFrame,
    size: int,
    spec: FeatureSpec,
    learned: ItemVectors | None = None,
    content: str = "features",
    spent: Sequence[str] = (),
) -> DataFrame:
    """Add `features` to `size` items, one to a row, and the `content_key` that true copies share.

    Args:
        learned: The vectors that were learned from events, if the spec uses them.
        content: A column for the features that are neither learned nor an item's own.
        spent: Embedding columns to drop, which are too wide to keep twice.
    """
    blocks, share = _blocks(items, size, spec), spec.individual_share
    if len(spec.embedding) == 1 and not (blocks or share or learned):  # nothing to combine
        vector = named(spec.embedding[0])
        items = items.withColumns({"features": vector, "content_key": F.xxhash64(vector)})
        return items.drop(*set(spent) - {"features"})
    blocks |= {name: vector_block(items, name) for name in spec.embedding}
    if spec.text or spec.embedding or learned:
        items = items.withColumn("content_key", _content_key(spec, blocks))
    outputs = {content: len(blocks)} if blocks else {}
    if learned:
        blocks["learned"] = Block(id_hash("item_id"), learned.features, 0)
    parts = list(blocks.values())
    weights = [spec.weights.get(name.removesuffix(_TEXT), 1.0) for name in blocks]
    if share:
        parts.append(identity_block(suit_dense(parts)))
        weights.append(sum(weights) * share / (1 - share))
    return with_features(items, parts, weights, outputs | {"features": len(parts)}, spent)


def _content_key(spec: FeatureSpec, blocks: Mapping[str, Block]) -> Column:
    """Hash an item's description, if it has words or an embedding: equal tags make no copy."""
    worded = [F.size(blocks[name + _TEXT].column) > 0 for name in spec.text]
    embedded = [named(name).isNotNull() for name in spec.embedding]
    is_described = reduce(or_, [*worded, *embedded], F.lit(False))
    return F.when(is_described, F.xxhash64(F.lit(0), *(part.column for part in blocks.values())))


def with_labels(items: DataFrame, spec: FeatureSpec) -> DataFrame:
    """Add the columns that rules and reports may use: `title`, `tags` and each `COLUMN_list`."""
    return _with_title(_with_tags(items, spec))


def _blocks(items: DataFrame, size: int, spec: FeatureSpec) -> dict[str, Block]:
    """Return the blocks of the tags, text and numbers, by name."""
    tags = [tag_list(items, name, spec.separator) for name in spec.tags]
    words = [word_list(name) for name in spec.text]
    names = [*spec.tags, *(name + _TEXT for name in spec.text)]
    blocks = dict(zip(names, token_blocks(items, size, tags, words), strict=True))
    for name in names:
        if blocks[name].sparse_width == 0:
            column = name.removesuffix(_TEXT)
            raise InputError(f"items: the column {column!r} is empty. Name another under [items].")
    if spec.numeric:
        blocks["numeric"] = _numeric_block(items, spec)
    return blocks


def _numeric_block(items: DataFrame, spec: FeatureSpec) -> Block:
    numbers = {name: as_number(items, name, "items") for name in spec.numeric}
    if spec.numeric_similarity == "rank":
        return rank_block(items, list(numbers.values()))
    return laplace_block(items, numbers, spec.mondrian.lifetime, spec.mondrian.trees)


def _with_tags(items: DataFrame, spec: FeatureSpec) -> DataFrame:
    lists = {spec.cap_column(name): tag_list(items, name, spec.separator) for name in spec.tags}
    if not lists:
        return items
    merged = F.array_distinct(F.concat(*map(named, lists)))
    return items.withColumns(lists).withColumn("tags", merged)


def _with_title(items: DataFrame) -> DataFrame:
    present = [name for name in ("title", "item_id") if name in map(str.lower, items.columns)]
    return items.withColumn("title", F.coalesce(*(F.col(name).cast("string") for name in present)))
