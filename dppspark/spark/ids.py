"""Hashing ids, and matching those that two tables store in different types."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, FractionalType, IntegralType, NumericType, StringType

from dppspark.errors import InputError
from dppspark.spark.columns import named, refusal, type_of

_BITS = {"tinyint": 7, "smallint": 15, "int": 31, "bigint": 63, "float": 24, "double": 53}


def id_hash(*parts: Column | str) -> Column:
    """Return a 64-bit hash of the columns' text, so that an id has one hash whatever its type.

    A literal among the `parts`, such as `F.lit("fold")`, gives an independent hash.
    """
    return F.xxhash64(*((named(p) if isinstance(p, str) else p).cast("string") for p in parts))


def in_share(ids: Column | str, share: float, purpose: str = "share") -> Column:
    """Say whether an id is among a `share` of all, drawn independently for each `purpose`.

    A larger share holds every id of a smaller one.
    """
    return F.pmod(id_hash(ids, F.lit(purpose)), F.lit(2**32)) < share * 2**32


def match_ids(frame: DataFrame, column: str, like: DataType, table: str) -> DataFrame:
    """Return `frame` with its id `column` in the type `like`.

    An id that would not survive the trip, such as "007" as a number, fails the query with a message
    that names both types. A whole number too large for `like` can match nothing, so its row goes.
    """
    found = type_of(frame, column)
    if found == like:
        return frame
    ids = named(column)
    if isinstance(found, IntegralType) and isinstance(like, IntegralType):
        fitting = frame.where(ids.isNull() | _within(ids, like))
        return fitting.withColumn(column, ids.cast(like))
    return frame.withColumn(column, converted(ids, found, like, f"{table}: {column}"))


def match_pairs(frame: DataFrame, user: DataType, item: DataType, table: str) -> DataFrame:
    """Apply `match_ids` to whichever of `user_id` and `item_id` the frame has."""
    for column, like in ("user_id", user), ("item_id", item):
        if column in frame.columns:
            frame = match_ids(frame, column, like, table)
    return frame


def converted(ids: Column, found: DataType, like: DataType, place: str) -> Column:
    """Return `ids` as the type `like`, failing the query on one that would change."""
    types = f"is {found.simpleString()} here but {like.simpleString()} in the other table"
    if not all(isinstance(kind, NumericType | StringType) for kind in (found, like)):
        if found.simpleString() == "void":
            return ids.cast(like)
        raise InputError(f"{place} {types}. Cast one of them.")
    # Whole numbers are the common ground: 17850.0 is "17850", but "007" and 0.5 are refused.
    digits = ids.cast("string")
    if isinstance(found, FractionalType):
        exact = F.when(_within(ids, found) & (ids % 1 == 0), ids)
        digits = exact.cast("decimal(38, 0)").cast("string")
    number = F.when(digits.rlike(r"\A(0|-?[1-9][0-9]{0,27})\z"), digits).cast("decimal(28, 0)")
    lossless = number.isNotNull() & _within(number, like)
    problem = refusal(f"{place} {types}, and '", ids, "' cannot be converted. Cast one of them.")
    return F.when(lossless, number.cast(like)).when(ids.isNotNull(), problem)


def _within(ids: Column, kind: DataType) -> Column:
    """Say whether a whole number is in the range where `kind` holds every one."""
    if (bits := _BITS.get(kind.simpleString())) is None:
        return F.lit(True)
    return ids.between(-(2**bits), 2**bits - 1)
