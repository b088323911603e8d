"""Strict conversions. A value that cannot be read stops the run; it never becomes a null.

The checks are part of the query, so they cost no pass of their own.
"""

import re
from collections.abc import Iterable
from datetime import date
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dppspark.errors import InputError
from dppspark.spark.columns import named, quoted, refusal, type_of

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N"]

_PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
# From 1980 to 2100 the units do not overlap with each other, nor with digits such as 20240131.
_PLAUSIBLE_SECONDS = (315_532_800, 4_102_444_800)
_FLOAT_ID = r"^-?\d+\.(0+|\d+[eE]\+\d+)$"
_ID_WITH_DIGIT = r"[^\s,;|\d]*+\d[^\s,;|]*+"
# Names have words without digits, and a key made of parts has few of them.
_ID_LIST = rf"^{_ID_WITH_DIGIT}((\s+{_ID_WITH_DIGIT}){{2}}|([\s,;|]+{_ID_WITH_DIGIT}){{5}})"
_NO_TIME = r"^(0+|-1)(\.0+)?$|^0000-00-00"  # what loggers and MySQL write for an unknown time
_MONTHS = "jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec"
_DAY_MONTH_YEAR = (
    r"^(\d\d?)[ -]([a-z]{3})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?,?[ -](\d{4}),?"
)
_YEAR_FIRST = r"^\d{4}[-/]\d\d?[-/]\d\d?([T ]|$)"


def mentioned(columns: Iterable[str], sql: Iterable[str]) -> list[str]:
    """Return the `columns` whose names stand in some of the `sql`."""
    text = " ".join(sql)
    return [c for c in columns if re.search(rf"(?<!\w){re.escape(c)}(?!\w)", text, re.IGNORECASE)]


def refuse(before: str, value: Column, after: str) -> Column:
    """Return a column that stops the query with a message that quotes `value`."""
    shown = F.translate(F.substring(value.cast("string"), 1, 120), "\r\n", "  ")
    return refusal(f"{before} '", shown, f"'{after}")


def try_cast(column: str, sql_type: str) -> Column:
    """Cast a column, giving null where that fails, whatever the ANSI setting."""
    return F.expr(f"try_cast({quoted(column)} AS {sql_type})")


def is_missing(column: str) -> Column:
    """Tell whether a text column is null or spells a missing value."""
    return named(column).isNull() | F.trim(named(column)).isin(MISSING)


def as_number(frame: DataFrame, column: str, name: str) -> Column:
    """Return a column of the source called `name` as doubles."""
    kind = type_of(frame, column)
    if isinstance(kind, T.NumericType | T.BooleanType | T.NullType):
        return named(column).cast("double")
    if not isinstance(kind, T.StringType):
        raise _wrong_type(name, column, kind, "numbers")
    advice = (
        ", which is not a number. Write decimals with a point and no separators, or convert "
        "them with a SQL expression under columns."
    )
    failure = refuse(f"{name}: {column} holds", named(column), advice)
    return F.when(~is_missing(column), F.coalesce(try_cast(column, "double"), failure))


def checked_for_floats(text: Column, column: str, role: str, name: str) -> Column:
    """Pass on the ids in a CSV `column`, but refuse those that were saved as floating point.

    pandas and spreadsheets do that to some files and not to others, which splits one id in two.
    """
    advice = (
        ", an id that was saved as a floating-point number. Save ids as text. Or "
        f'under [{name}], set columns.{role} = "cast({quoted(column)} as bigint)" to read whole '
        "numbers, or decimal_ids = true to keep them as written."
    )
    is_float = text.contains(".") & text.rlike(_FLOAT_ID)
    return F.when(is_float, refuse(f"{name}: {column} holds", text, advice)).otherwise(text)


def checked_for_totals(text: Column, column: str) -> Column:
    """Pass on the ids of a CSV item table, but refuse a spreadsheet's total: it would be shown."""
    advice = (
        ", which looks like a spreadsheet's total. Delete that row or, if it is an item, set "
        f'columns.item = "string({quoted(column)})" under [items].'
    )
    is_total = F.lower(text).isin("total", "totals", "total:", "grand total", "subtotal")
    return F.when(is_total, refuse(f"items: {column} holds", text, advice)).otherwise(text)


def checked_for_lists(text: Column, column: str, name: str) -> Column:
    """Pass on the item ids in `column`, but refuse a list of ids that was left as text."""
    advice = (
        f", which looks like a list of ids. Set columns.item under [{name}] to "
        f'"split({quoted(column)}, \'[ ,;|]+\')", or to "string({quoted(column)})" for one id.'
    )
    has_separator = reduce(or_, map(text.contains, " ,;|"))  # much quicker than the pattern
    failure = refuse(f"{name}: {column} holds", text, advice)
    return F.when(has_separator & text.rlike(_ID_LIST), failure).otherwise(text)


def as_flag(frame: DataFrame, column: str, name: str) -> Column:
    """Return a column as booleans: true, yes or a positive number. Null is false."""
    kind = type_of(frame, column)
    if not isinstance(kind, T.StringType):
        return F.coalesce(F.nanvl(as_number(frame, column, name), F.lit(0.0)) > 0, F.lit(False))
    advice = ", which is not true, false or a number. Give a SQL condition under columns."
    failure = refuse(f"{name}: {column} holds", named(column), advice)
    flag = F.coalesce(try_cast(column, "boolean"), try_cast(column, "double") > 0, failure)
    return F.when(is_missing(column), False).otherwise(flag)


def as_time(frame: DataFrame, column: str, name: str, time_format: str | None = None) -> Column:
    """Return a column of timestamps, dates, Unix times or text as timestamps."""
    kind = type_of(frame, column)
    if isinstance(kind, T.TimestampType | T.TimestampNTZType | T.DateType):
        return named(column).cast("timestamp")
    if not isinstance(kind, T.NumericType | T.StringType):
        raise _wrong_type(name, column, kind, "times")
    text = F.trim(named(column).cast("string"))
    number = F.nanvl(try_cast(column, "double"), F.lit(None))
    present = ~is_missing(column) if isinstance(kind, T.StringType) else number.isNotNull()
    if time_format in _PER_SECOND:
        time = _from_unix(number, _PER_SECOND[time_format])
    elif time_format:
        time = F.try_to_timestamp(text, F.lit(time_format))
    elif isinstance(kind, T.NumericType):
        time = _from_any_unix(number)
    else:
        other = F.coalesce(_from_any_unix(number), _from_month_name(text))
        time = F.when(text.rlike(_YEAR_FIRST), _from_iso(text)).otherwise(other)
    failure = refuse(f"{name}: cannot read the time", text, _time_advice(name, time_format))
    return F.when(present, F.coalesce(time, F.when(~text.rlike(_NO_TIME), failure)))


def is_before(day: date) -> Column:
    """Tell whether `time` is before the start of `day`, in the session's time zone.

    What has no time is before every day.
    """
    time = F.col("time")
    return time.isNull() | (time < F.lit(day.isoformat()).cast("timestamp"))


def _from_iso(text: Column) -> Column:
    year_first = F.regexp_replace(text, r"^(\d{4})/(\d+)/", "$1-$2-")
    return F.coalesce(F.try_to_timestamp(text), F.try_to_timestamp(year_first))


def _from_month_name(text: Column) -> Column:
    """Read `13 Mar 2025`, `13-Mar-2025` or `March 13, 2025`, perhaps with a time of day."""
    day_first = F.regexp_replace(F.lower(text), r"^([a-z.]+) (\d\d?),? ", "$2 $1 ")
    month = F.find_in_set(F.regexp_extract(day_first, _DAY_MONTH_YEAR, 2), F.lit(_MONTHS))
    iso = F.regexp_replace(day_first, F.lit(_DAY_MONTH_YEAR), F.format_string("$3-%d-$1", month))
    return F.when(month > 0, F.try_to_timestamp(F.upper(iso)))


def _from_unix(number: Column, per_second: int) -> Column:
    return F.timestamp_micros((number * (10**6 / per_second)).cast("long"))


def _from_any_unix(number: Column) -> Column:
    low, high = _PLAUSIBLE_SECONDS
    return F.coalesce(
        *(
            F.when(number.between(float(low * unit), float(high * unit)), _from_unix(number, unit))
            for unit in _PER_SECOND.values()
        )
    )


def _time_advice(name: str, time_format: str | None) -> str:
    if time_format:
        return f" as {time_format!r}. Correct time_format under [{name}]."
    return (
        ", which is not ISO 8601, a date with the month's name or a Unix time from 1980 to 2100. "
        f'Set time_format under [{name}] to a pattern such as "d/M/yyyy H:mm", or to '
        '"seconds" or "milliseconds".'
    )


def _wrong_type(name: str, column: str, kind: T.DataType, wanted: str) -> InputError:
    return InputError(
        f"{name}: {column} has type {kind.simpleString()}, but should hold {wanted}. "
        f"Name another column, or give a SQL expression, under [{name}]."
    )
