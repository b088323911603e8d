"""Reading a source, with its columns renamed to their roles."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from dppspark.app.config.sources import EventSource, Source
from dppspark.app.io.sources.formats import load
from dppspark.app.io.sources.scans import typed_columns
from dppspark.app.runtime.failures import first_line
from dppspark.errors import InputError, did_you_mean
from dppspark.spark.columns import named, type_of
from dppspark.spark.events import possible_times
from dppspark.spark.values import (
    checked_for_floats,
    checked_for_lists,
    checked_for_totals,
    mentioned,
)

_ROLE_COLUMNS = {"user": "user_id", "item": "item_id"}
# In a CSV file these stay text, so that "0111161" keeps its zero.
_TEXT_ROLES = {"user", "item", "title", "time"}
_COPY = "_dppspark_"  # starts the name of a column that keeps such text
_PLAIN_NAME = re.compile(r"[^\W\d][\w ]*")

_origins: WeakKeyDictionary[SparkSession, dict[str, Any]] = WeakKeyDictionary()


def read_source(
    spark: SparkSession,
    source: Source,
    name: str,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    others: bool = True,
    day: date | None = None,
) -> DataFrame:
    """Read the source that the config calls `name`.

    The roles `user` and `item` become `user_id` and `item_id`; others keep their names. A role
    that `source.columns` does not set is the column that already has that name.

    Args:
        required: Roles that must be there.
        optional: Roles that are left out if they are not there.
        others: Whether to keep the source's other columns.
        day: What `{run_date}` stands for in `path` and `where`.
    """
    if day is None and source.is_dated:
        raise InputError(f"{name}: {{run_date}} has no value here. Pass --run-date, or remove it.")
    source = source.on(day) if day else source
    loaded = load(spark, source, name)
    origins(spark)[name] = {"place": source.place, "format": loaded.format, **loaded.origin}
    frame = loaded.frame.limit(source.row_limit) if source.row_limit else loaded.frame
    roles = _role_texts(frame, source, required, optional)
    if isinstance(source, EventSource) and _is_undated(frame, source, roles):
        roles.pop("time", None)
    plain = {role: found for role, text in roles.items() if (found := _find(frame, text))}
    for role in roles.keys() - plain.keys():
        _check_expression(frame, roles[role], name, role, loaded.format)
    ids = {plain[role] for role in _ROLE_COLUMNS if role in plain}
    rest = [column for column in frame.columns if others and column not in ids]

    values = {role: named(plain[role]) if role in plain else F.expr(roles[role]) for role in roles}
    if loaded.format == "csv":
        sql = [source.where or "", *(roles[role] for role in roles.keys() - plain.keys())]
        valued = [plain[role] for role in plain.keys() - _TEXT_ROLES if others]
        typed = typed_columns(frame, source, {*rest, *mentioned(frame.columns, sql), *valued})
        copies = {role: f"{_COPY}{role}" for role in _TEXT_ROLES & plain.keys()}
        frame = frame.withColumns({copy: values[role] for role, copy in copies.items()} | typed)
        values |= {role: F.col(copy) for role, copy in copies.items()}
        if not source.decimal_ids:
            for role in {*required, *optional} & _ROLE_COLUMNS.keys() & plain.keys():
                values[role] = checked_for_floats(values[role], plain[role], role, name)
        if name == "items" and "item" in plain:
            values["item"] = checked_for_totals(values["item"], plain["item"])
    is_text = "item" in plain and type_of(loaded.frame, plain["item"]) == StringType()
    if isinstance(source, EventSource) and is_text:
        values["item"] = checked_for_lists(values["item"], plain["item"], name)
    return _selected(_filtered(frame, source.where, name) if source.where else frame, values, rest)


def origins(spark: SparkSession) -> dict[str, Any]:
    """Return the files or snapshot behind each source that this session has read."""
    return _origins.setdefault(spark, {})


def is_columnar(spark: SparkSession, name: str) -> bool:
    """Tell whether a source that was read is quicker to read again than to cache."""
    formats = {found["format"] for key, found in origins(spark).items() if key.startswith(name)}
    return formats <= {"parquet", "orc", "delta", "iceberg"}


def _output(role: str) -> str:
    return _ROLE_COLUMNS.get(role, role)


def _selected(frame: DataFrame, roles: dict[str, Column], rest: Iterable[str]) -> DataFrame:
    """Select the roles, then those of the `rest` whose names no role has taken."""
    first = {_output(role).casefold(): value.alias(_output(role)) for role, value in roles.items()}
    others = {column.strip().casefold(): named(column).alias(column.strip()) for column in rest}
    return frame.select(*first.values(), *(others[key] for key in others if key not in first))


def _role_texts(
    frame: DataFrame, source: Source, required: Sequence[str], optional: Sequence[str]
) -> dict[str, str]:
    present = [role for role in optional if _find(frame, _output(role))]
    return {role: _output(role) for role in [*required, *present]} | source.columns


def _is_undated(frame: DataFrame, log: EventSource, roles: dict[str, str]) -> bool:
    """Tell whether a log is declared to have no times, or has no column that could hold them."""
    if log.undated or log.time_format or "time" in log.columns or _find(frame, "time"):
        return log.undated
    used = {*mentioned(frame.columns, roles.values()), *(_find(frame, t) for t in roles.values())}
    return not possible_times({*frame.columns} - used)


def _find(frame: DataFrame, text: str) -> str | None:
    """Return the column that `text` names, forgiving case, spaces and underscores."""
    if text in frame.columns:
        return text
    matches = [column for column in frame.columns if _bare(column) == _bare(text)]
    return matches[0] if len(matches) == 1 else None


def _bare(name: str) -> str:
    return re.sub(r"[\s_`]", "", name).casefold()


def _check_expression(frame: DataFrame, text: str, name: str, role: str, form: str) -> None:
    try:
        frame.select(F.expr(text)).schema  # noqa: B018
    except (AnalysisException, ParseException) as error:
        missing = text if _PLAIN_NAME.fullmatch(text) else _unresolved(error)
        if missing is None:
            raise _bad_sql(name, f"columns.{role}", text, error) from None
        message = f"{_no_column(frame, missing, name)} Set columns.{role} under [{name}]."
        if text == "time" and name.startswith("events"):
            message += " If the log has no times, set undated = true."
        elif form == "csv" and "did you mean" not in message:
            message += (
                " Delete any title above the header. If the file has no header, list its columns "
                "with names = [...]."
            )
        raise InputError(message) from None


def _filtered(frame: DataFrame, where: str, name: str) -> DataFrame:
    try:
        return frame.where(where)
    except (AnalysisException, ParseException) as error:
        if missing := _unresolved(error):
            advice = f"Correct where under [{name}]."
            raise InputError(f"{_no_column(frame, missing, name)} {advice}") from None
        raise _bad_sql(name, "where", where, error) from None


def _unresolved(error: Exception) -> str | None:
    found = re.search(r"UNRESOLVED_COLUMN.*?name `(.+?)` cannot", str(error))
    return found[1] if found else None


def _no_column(frame: DataFrame, missing: str, name: str) -> str:
    valid = [column for column in frame.columns if not column.startswith(_COPY)]
    return f"{name}: no column {missing!r} {did_you_mean(missing, valid)}."


def _bad_sql(name: str, key: str, text: str, error: Exception) -> InputError:
    return InputError(
        f"{name}: Spark cannot use {key} = {text!r}: {first_line(error)} Correct it under [{name}]."
    )
