"""What the metrics need to know about items, and how it reaches the workers.

The attributes are `features`, `categories` and `fans`, the number of earlier users. A small
catalogue's are broadcast. A large one's are joined to each user's row, as the column `attributes`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from dppspark.spark.arrow import whole_column
from dppspark.spark.columns import named, require_columns, type_of
from dppspark.spark.slates.broadcast import share
from dppspark.spark.slates.item_rules import cap_values
from dppspark.spark.slates.items import feature_column

# Every batch of users pays a pass over broadcast ids, so past this a join is cheaper.
MAX_SHARED_ITEMS = 250_000
_MAX_SHARED_VALUES = 6_000_000
_COUNTED = ("items", "categories", "earlier_users", "earlier_items")

SharedAttributes = Callable[[], pa.StructArray]


def attribute_columns(
    items: DataFrame, item: str, features: str | None, category: str | None
) -> DataFrame:
    """Return `item_id`, and whichever of `features` and `categories` were asked for."""
    require_columns(items, filter(None, [item, features, category]), "items")
    columns = [named(item).alias("item_id")]
    if features:
        columns.append(feature_column(items, features).alias("features"))
    if category:
        columns.append(cap_values(items, category).alias("categories"))
    return items.select(*columns).where("item_id IS NOT NULL")


@dataclass(frozen=True)
class ItemAttributes:
    """The result of `attribute_columns`, and earlier pairs of `user_id` and `item_id`."""

    items: DataFrame | None
    history: DataFrame | None

    @property
    def names(self) -> list[str]:
        """The attributes that are known."""
        own = [] if self.items is None else self.items.columns
        return [name for name in own if name != "item_id"] + ["fans"] * (self.history is not None)

    def counts(self) -> DataFrame | None:
        """Return one row: the distinct count of each of `_COUNTED`, and the features' `values`."""
        if not (parts := list(self._keys())):
            return None
        keys = reduce(DataFrame.unionByName, parts)
        distinct = keys.groupBy("kind", "key").agg(F.max("size").alias("size"))
        counts = (F.count_if(F.col("kind") == kind).alias(kind) for kind in _COUNTED)
        return distinct.agg(*counts, F.coalesce(F.sum("size"), F.lit(0)).alias("values"))

    def deliver(self, users: DataFrame, counts: Row) -> tuple[DataFrame, SharedAttributes | None]:
        """Return the users and the broadcast attributes, or the users with `attributes` joined."""
        if not self.names:
            return users, None
        rows = counts["items"] + counts["earlier_items"]
        if rows > MAX_SHARED_ITEMS or counts["values"] > _MAX_SHARED_VALUES:
            return self._joined_to(users), None
        table = self._by_item().toArrow()
        columns = [whole_column(column) for column in table.columns]
        return users, share(users, pa.StructArray.from_arrays(columns, table.column_names))

    def _keys(self) -> Iterator[DataFrame]:
        if self.items is not None:
            yield self.items.select(_key("items", "item_id", _size(self.items))).select("key.*")
            if "categories" in self.names:
                values = self.items.select(F.explode("categories").alias("value"))
                yield values.select(_key("categories", "value")).select("key.*")
        if self.history is not None:
            both = F.array(_key("earlier_users", "user_id"), _key("earlier_items", "item_id"))
            yield self.history.select(F.inline(both))

    def _by_item(self) -> DataFrame:
        """Return a row for each item. Of conflicting rows for one item, the least is kept."""
        parts = []
        if self.items is not None and len(self.items.columns) > 1:
            least = F.min(F.struct(*self.items.drop("item_id").columns)).alias("least")
            parts.append(self.items.groupBy("item_id").agg(least).select("item_id", "least.*"))
        if self.history is not None:
            fans = F.count_distinct("user_id").alias("fans")
            parts.append(self.history.groupBy("item_id").agg(fans))
        return reduce(lambda left, right: left.join(right, "item_id", "full"), parts)

    def _joined_to(self, users: DataFrame) -> DataFrame:
        """Add the `attributes` of each item in a user's slates, once however many show it."""
        ids = F.explode_outer(F.array_distinct(F.flatten("slates"))).alias("item_id")
        shown = users.select("user_id", ids).join(self._by_item(), "item_id", "left")
        attributes = F.collect_list(F.struct("item_id", *self.names)).alias("attributes")
        return users.join(shown.groupBy("user_id").agg(attributes), "user_id", "inner")


def _key(kind: str, column: str, size: Column | None = None) -> Column:
    size = F.lit(0) if size is None else size
    key = F.col(column).cast("string")
    return F.struct(F.lit(kind).alias("kind"), key.alias("key"), size.alias("size")).alias("key")


def _size(items: DataFrame) -> Column | None:
    """Return how many values an item's features have."""
    if "features" not in items.columns:
        return None
    is_array = isinstance(type_of(items, "features"), ArrayType)
    return F.greatest(F.size("features" if is_array else "features.values"), F.lit(0))
