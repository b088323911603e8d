"""Checks on the columns of a caller's DataFrame."""

from collections.abc import Iterable
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, StructType

from dppspark.errors import InputError, did_you_mean


def quoted(name: str) -> str:
    """Quote one part of a SQL name."""
    return "`" + name.replace("`", "``") + "`"


def named(name: str) -> Column:
    """Return the column called `name`, read as plain text even if it has dots or backticks."""
    return F.col(quoted(name))


def require_columns(frame: DataFrame, names: Iterable[str], table: str) -> None:
    """Raise an `InputError` that offers the nearest name if `frame` lacks one of `names`."""
    present = {column.casefold() for column in frame.columns}
    for name in names:
        if name.casefold() not in present:
            raise InputError(f"{table}: no column {name!r} {did_you_mean(name, frame.columns)}.")


def type_of(frame: DataFrame, name: str) -> DataType:
    """Return the type of the column called `name`."""
    return frame.select(named(name)).schema[0].dataType


class NestedItems(NamedTuple):
    column: str  # a list of structs
    item: str  # their field for the item
    score: str  # and the one that the default score stands for


def nested_items(frame: DataFrame, item: str) -> NestedItems | None:
    """Find the one list of structs, such as ALS returns, in a table with no column `item`."""
    found = [
        (field.name, field.dataType.elementType.names)
        for field in frame.schema
        if isinstance(field.dataType, ArrayType)
        and isinstance(field.dataType.elementType, StructType)
    ]
    if item.casefold() in map(str.casefold, frame.columns) or len(found) != 1:
        return None
    ((column, inside),) = found
    is_als = inside[1:] == ["rating"]  # it names the first field after its own item column
    return NestedItems(column, *(inside if is_als else (item, "score")))


def refusal(*parts: str | Column) -> Column:
    """Return a column that fails the query, with an input error made of `parts`, when evaluated."""
    text = [F.lit(part) if isinstance(part, str) else part.cast("string") for part in parts]
    return F.raise_error(F.concat_ws("", F.lit("InputError: "), *text))
