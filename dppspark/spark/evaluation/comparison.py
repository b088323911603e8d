"""Several methods' slates side by side, one row per user."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType

from dppspark.errors import InputError
from dppspark.spark.columns import named, nested_items, require_columns, type_of
from dppspark.spark.ids import match_pairs


@dataclass(frozen=True)
class Comparison:
    """Slates to compare.

    Attributes:
        names: The methods.
        frame: `user_id`; for method i, `slate_i`, an array of item ids, best first; and
            `unordered`, the name of a method whose ranks give this user no single order.
    """

    names: tuple[str, ...]
    frame: DataFrame

    @classmethod
    def of(
        cls,
        tables: Mapping[str, DataFrame],
        user_col: str = "user_id",
        item_col: str = "item_id",
        rank_col: str = "rank",
    ) -> Comparison:
        """Line up tables that have one row per rank, or one row per user with an array."""
        if not tables:
            raise InputError("slates: no table was given. Pass a DataFrame, or several by name.")
        (first, rows), *others = (
            (name, _ranked_rows(table, name, user_col, item_col, rank_col))
            for name, table in tables.items()
        )
        comparison = cls((first,), _group_rows(rows, first, 0))
        return reduce(lambda so_far, other: so_far.adding(*other), others, comparison)

    def adding(self, name: str, table: DataFrame) -> Comparison:
        """Return this comparison with one more table of `user_id`, `item_id` and `rank`."""
        if name in self.names:
            raise InputError(f"slates: two methods are called {name!r}. Rename one.")
        rows = self.with_own_id_types(_ranked_rows(table, name, "user_id", "item_id", "rank"), name)
        added = _group_rows(rows, name, len(self.names)).withColumnRenamed("unordered", "also")
        frame = self.frame.join(added, "user_id", "full")
        frame = frame.withColumn("unordered", F.coalesce("unordered", "also")).drop("also")
        return Comparison((*self.names, name), frame)

    def with_own_id_types(self, frame: DataFrame, table: str) -> DataFrame:
        """Cast whichever of `user_id` and `item_id` a frame has to the types of the slates."""
        return match_pairs(frame, type_of(self.frame, "user_id"), self.id_type, table)

    def slates(self, k: int) -> Column:
        """Return an array of every method's first k items. A missing slate is empty."""
        empty = F.array().cast(ArrayType(self.id_type))
        numbers = range(len(self.names))
        return F.array(*(F.coalesce(F.slice(f"slate_{i}", 1, k), empty) for i in numbers))

    @property
    def id_type(self) -> DataType:
        """The type of an item id."""
        slate = self.frame.schema["slate_0"].dataType
        assert isinstance(slate, ArrayType)
        return slate.elementType


def _ranked_rows(table: DataFrame, name: str, user: str, item: str, rank: str) -> DataFrame:
    """Return `user_id`, `item_id` and a numeric `rank`, from either shape of table."""
    if nested := nested_items(table, item):
        table = table.withColumn(item, named(nested.column)[nested.item])
    require_columns(table, [user, item], name)
    user_id = named(user).alias("user_id")
    if isinstance(type_of(table, item), ArrayType):
        rows = table.select(user_id, F.posexplode(named(item)).alias("rank", "item_id"))
    else:
        require_columns(table, [rank], name)
        rows = table.select(user_id, named(item).alias("item_id"), named(rank).alias("rank"))
    return rows.withColumn("rank", F.expr("try_cast(rank AS double)")).where("item_id IS NOT NULL")


def _group_rows(rows: DataFrame, name: str, number: int) -> DataFrame:
    ranked = F.sort_array(F.collect_list(F.struct("rank", "item_id"))).alias("ranked")
    distinct_ranks = F.size(F.array_distinct(F.array_compact("ranked.rank")))
    return (
        rows.groupBy("user_id")
        .agg(ranked)
        .select(
            "user_id",
            F.col("ranked.item_id").alias(f"slate_{number}"),
            F.when(distinct_ranks < F.size("ranked"), F.lit(name)).alias("unordered"),
        )
    )
