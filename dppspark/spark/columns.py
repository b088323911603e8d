"""Checks on the columns of a caller's DataFrame."""

from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from dppspark.errors import InputError, did_you_mean


def named(name: str) -> Column:
    """Return the column called `name`, read as plain text even if it has dots or backticks."""
    return F.col("`" + name.replace("`", "``") + "`")


def require_columns(frame: DataFrame, names: Iterable[str], table: str) -> None:
    """Raise an `InputError` that offers the nearest name if `frame` lacks one of `names`."""
    present = {column.casefold() for column in frame.columns}
    for name in names:
        if name.casefold() not in present:
            raise InputError(f"{table}: no column {name!r} {did_you_mean(name, frame.columns)}.")


def type_of(frame: DataFrame, name: str) -> DataType:
    """Return the type of the column called `name`."""
    return frame.select(named(name)).schema[0].dataType


def refusal(*parts: str | Column) -> Column:
    """Return a column that fails the query, with an input error made of `parts`, when evaluated."""
    text = [F.lit(part) if isinstance(part, str) else part.cast("string") for part in parts]
    return F.raise_error(F.concat_ws("", F.lit("InputError: "), *text))
