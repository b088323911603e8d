"""The parts that an item's feature vector is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType
from scipy import sparse

from dppspark.spark.arrow import dense_rows, sparse_rows
from dppspark.spark.columns import type_of
from dppspark.spark.features.numbers import Ranks, number_list
from dppspark.spark.features.tokens import Vocabulary, count_tokens, rarity, token_keys
from dppspark.spark.ids import id_hash
from dppspark.spark.slates.items import feature_column, item_table
from dppspark.spark.slates.rules import Columns, Rules

type Rows = np.ndarray | sparse.csr_array

_MAX_DENSE_TOKENS = 128  # up to here, dense vectors select several times faster than sparse ones
_SIGNS = 16


@dataclass(frozen=True)
class Block:
    """One kind of feature.

    Attributes:
        column: What a worker is given of each item.
        encode: Makes rows from that.
        sparse_width: How many mostly empty columns those have; None for too many to count.
    """

    column: Column
    encode: Callable[[pa.Array], Rows]
    sparse_width: int | None


def suit_dense(blocks: Iterable[Block]) -> bool:
    """Tell whether `blocks` have few enough columns to be stored as one dense vector."""
    widths = [block.sparse_width for block in blocks]
    return None not in widths and sum(filter(None, widths)) <= _MAX_DENSE_TOKENS


def vector_block(items: DataFrame, name: str) -> Block:
    """Use a column of arrays or ML vectors, after a pass that checks that their lengths agree."""
    checked = item_table(items, Columns(features=name), Rules(), type_of(items, "item_id")).frame
    column = feature_column(items, name)
    if not isinstance(type_of(checked, "features"), ArrayType):
        return Block(column, sparse_rows, None)
    if not isinstance(type_of(items, name), ArrayType):
        column = column["values"]
    width = checked.select(F.size("features")).head()
    return Block(column, partial(dense_rows, width=width[0] if width else 0), 0)


def token_blocks(
    items: DataFrame, size: int, tags: Sequence[Column], words: Sequence[Column]
) -> list[Block]:
    """Make a block of each list of `tags`, then of `words`, for a table of `size` items."""
    keys = [token_keys(tokens) for tokens in (*tags, *words)]
    blocks = []
    for number, (known, counts) in enumerate(count_tokens(items, keys) if keys else []):
        weights = np.ones(len(known)) if number < len(tags) else rarity(counts, size)
        blocks.append(Block(keys[number], Vocabulary(known, counts, weights), len(known)))
    return blocks


def rank_block(items: DataFrame, columns: Sequence[Column]) -> Block:
    """Make one block of all the numeric `columns`."""
    numbers = number_list(columns)
    return Block(numbers, Ranks.fit(items, numbers), 0)


def identity_block(dense: bool) -> Block:
    """Give each item a direction of its own: random signs if `dense`, else a hashed column.

    Without it, a DPP takes two items with the same tags for copies. It then never shows both,
    however low `diversity` is, and runs out of directions once it has used every tag.
    """
    key = id_hash("item_id")
    return Block(key, _signs, 0) if dense else Block(key, _own_column, None)


def _signs(keys: pa.Array) -> np.ndarray:
    return (keys.to_numpy()[:, None] >> np.arange(_SIGNS) & 1) * 2.0 - 1


def _own_column(keys: pa.Array) -> sparse.csr_array:
    rows = np.arange(len(keys) + 1)
    return sparse.csr_array((np.ones(len(keys)), keys.to_numpy() % 2**31, rows), (len(keys), 2**31))
