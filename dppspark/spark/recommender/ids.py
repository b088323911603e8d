"""Giving every table of a run the same types of id."""

from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, IntegralType, StringType

from dppspark.spark.columns import require_columns, type_of
from dppspark.spark.ids import match_pairs
from dppspark.spark.recommender.own_candidates import item_type


@dataclass(frozen=True)
class IdTypes:
    """The types of user_id and item_id."""

    user: DataType
    item: DataType

    @classmethod
    def of(
        cls, candidates: DataFrame | None, events: DataFrame | None, items: DataFrame | None
    ) -> Self:
        """Take the types of the candidates, or else of the events, or else of the items.

        The item table's whole numbers win over the events' text, so "007" is refused, not missed.
        """
        main = events if candidates is None else candidates
        if items is not None:
            require_columns(items, ["item_id"], "items")
        if main is None:
            assert items is not None
            return cls(StringType(), type_of(items, "item_id"))
        item = item_type(main)
        if candidates is None and items is not None and isinstance(item, StringType):
            listed = type_of(items, "item_id")
            item = listed if isinstance(listed, IntegralType) else item
        return cls(type_of(main, "user_id"), item)

    def match(self, frame: DataFrame, table: str) -> DataFrame:
        """Cast the id columns that `frame` has, or raise an `InputError` where that loses some."""
        return match_pairs(frame, self.user, self.item, table)
