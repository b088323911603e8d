"""Giving every table of a run the same types of id."""

from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, IntegralType, StringType

from dppspark.app.inputs.table import item_type
from dppspark.spark.columns import type_of
from dppspark.spark.ids import match_ids


@dataclass(frozen=True)
class IdTypes:
    """The types of user_id and item_id."""

    user: DataType
    item: DataType

    @classmethod
    def of(cls, main: DataFrame) -> Self:
        """Take the types of the candidates table or event log."""
        return cls(type_of(main, "user_id"), item_type(main))

    def meeting(self, items: DataFrame) -> Self:
        """Prefer the item table's whole numbers to text, so that "007" is refused, not missed."""
        listed = type_of(items, "item_id")
        if isinstance(self.item, StringType) and isinstance(listed, IntegralType):
            return type(self)(self.user, listed)
        return self

    def match(self, frame: DataFrame, table: str) -> DataFrame:
        """Cast the id columns that `frame` has, or raise an `InputError` where that loses some."""
        for column, kind in (("user_id", self.user), ("item_id", self.item)):
            if column in frame.columns:
                frame = match_ids(frame, column, kind, table)
        return frame
