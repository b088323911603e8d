"""Tags and words as sparse rows, one column per distinct token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType
from scipy import sparse

from dppspark.spark.arrow import lengths
from dppspark.spark.columns import named, type_of

# Chinese and Japanese put no spaces between words, so each ideograph counts as one.
_WORD = r"\p{IsHan}|[\p{L}\p{M}\p{N}&&[^\p{IsHan}]]+"
_TYPICAL = 32


def tag_list(items: DataFrame, name: str, separator: str) -> Column:
    """Return the distinct, trimmed tags in a column of lists, separated text or single values."""
    if isinstance(type_of(items, name), ArrayType):
        tags = named(name).cast("array<string>")
    else:
        tags = F.split(named(name).cast("string"), re.escape(separator))
    trimmed = F.transform(F.coalesce(tags, F.array()), lambda tag: F.trim(tag))
    return F.array_distinct(F.filter(trimmed, lambda tag: tag != ""))


def word_list(name: str) -> Column:
    """Return the lower-case words of a column, with repeats."""
    text = F.coalesce(F.lower(named(name).cast("string")), F.lit(""))
    return F.regexp_extract_all(text, F.lit(_WORD), 0)


def token_keys(tokens: Column) -> Column:
    """Replace each token of a list by the 64-bit key that a `Vocabulary` knows it by."""
    return F.transform(tokens, lambda token: F.xxhash64(token))


@dataclass(frozen=True)
class Vocabulary:
    """The sorted keys of a column's tokens, how many items have each, and its weight."""

    keys: np.ndarray
    counts: np.ndarray
    weights: np.ndarray

    def __call__(self, column: pa.Array) -> sparse.csr_array:
        """Encode lists of keys. A token that occurs n times counts `1 + log n` times its weight."""
        columns = np.searchsorted(self.keys, column.flatten().to_numpy())
        offsets = np.append(0, np.cumsum(lengths(column)))
        shape = len(column), len(self.keys)
        rows = sparse.csr_array((np.ones(len(columns)), columns, offsets), shape)
        rows.sum_duplicates()
        rows.data = 1 + np.log(rows.data)
        empty = sparse.csr_array((np.diff(offsets) == 0)[:, None].astype(float))
        rows = rows + empty @ self._typical
        rows.data *= self.weights[rows.indices]
        return rows

    @cached_property
    def _typical(self) -> sparse.csr_array:
        """The commonest tokens, given to an item with none so that it does not count as varied."""
        common = np.sort(np.argsort(-self.counts, kind="stable")[:_TYPICAL])
        return sparse.csr_array(
            (self.counts[common], common, [0, len(common)]), (1, len(self.keys))
        )


def count_tokens(
    items: DataFrame, key_lists: Sequence[Column]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each column's sorted keys and how many items have each, from one pass."""
    lists = items.select(F.posexplode(F.array(*key_lists)).alias("column", "keys"))
    keys = lists.select("column", F.explode(F.array_distinct("keys")).alias("key"))
    table = keys.groupBy("column", "key").count().toArrow().sort_by("key")
    parts = [table.filter(pc.field("column") == number) for number in range(len(key_lists))]
    return [(part["key"].to_numpy(), part["count"].to_numpy()) for part in parts]


def rarity(counts: np.ndarray, items: int) -> np.ndarray:
    """Return the inverse document frequency of words that `counts` of all `items` have."""
    return np.log((1 + items) / counts)
