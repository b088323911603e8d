"""Sections that describe a table to read."""

from datetime import date
from typing import Any, ClassVar, Literal, Self

from pydantic import PrivateAttr, field_validator, model_validator

from dppspark.app.config.base import Located
from dppspark.errors import did_you_mean

Format = Literal["parquet", "csv", "json", "orc", "delta", "iceberg"]

_RUN_DATE = "{run_date}"


def with_run_date(text: str, day: date) -> str:
    """Fill in `{run_date}` in a path or in SQL."""
    return text.replace(_RUN_DATE, day.isoformat())


class Source(Located):
    """Files or a catalog table, and how to read them.

    Attributes:
        path: A file, folder or glob, or a list of them.
        table: A catalog name, instead of `path`.
        format: By default, told from the files.
        options: Spark reader options, such as `sep` or `encoding`.
        names: The column names of a CSV file that has no header.
        where: A SQL condition on the source's own columns.
        columns: The column name or SQL expression for each of the section's `roles`.
        decimal_ids: Whether CSV ids such as `17850.0` are meant as written, and are no mistake.
    """

    roles: ClassVar[tuple[str, ...]] = ("user", "item")
    defines_columns: ClassVar[bool] = False  # whether `columns` may have other keys too

    path: str | list[str] | None = None
    format: Format | None = None
    options: dict[str, str | bool | int | float] = {}
    names: list[str] | None = None
    where: str | None = None
    columns: dict[str, str] = {}
    decimal_ids: bool = False

    _row_limit: int | None = PrivateAttr(None)

    @property
    def paths(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path or []

    @property
    def row_limit(self) -> int | None:
        return self._row_limit

    @property
    def is_dated(self) -> bool:
        """Whether `path` or `where` has the `{run_date}` placeholder."""
        return _RUN_DATE in f"{self.path} {self.where}"

    def on(self, day: date) -> Self:
        """Return this source with `{run_date}` filled in."""

        def filled(text: Any) -> Any:
            if isinstance(text, list):
                return [filled(part) for part in text]
            return text and with_run_date(text, day)

        return self.model_copy(update={"path": filled(self.path), "where": filled(self.where)})

    def first_rows(self, count: int) -> Self:
        """Return this source cut to its first rows, before `where`, for a quick check."""
        source = self.model_copy()
        source._row_limit = count
        return source

    @field_validator("columns")
    @classmethod
    def _has_known_roles(cls, columns: dict[str, str]) -> dict[str, str]:
        for role in columns:
            if not cls.defines_columns and role not in cls.roles:
                raise ValueError(f"unknown key {role!r} {did_you_mean(role, cls.roles)}")
        return columns


class EventSource(Source):
    """One log of events or impressions.

    Attributes:
        time_format: `seconds`, `milliseconds`, `microseconds` or a Spark datetime pattern. By
            default, timestamps, dates, ISO text and Unix times are recognised.
        undated: Whether the events have no times, whatever other columns the source has.
    """

    roles = ("user", "item", "time", "value", "clicked", "impressions")

    time_format: str | None = None
    undated: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if "impressions" in self.columns and {"item", "clicked"} & set(self.columns):
            raise ValueError("columns.impressions replaces columns.item and columns.clicked")
        if self.undated and ("time" in self.columns or self.time_format):
            raise ValueError("an undated log takes no columns.time or time_format")
        return self

    @property
    def has_skips(self) -> bool:
        """Whether this is an impression log, which also has what was shown and not clicked."""
        return "clicked" in self.columns or "impressions" in self.columns


class EventsSection(EventSource):
    """The `[events]` section.

    Attributes:
        also: Further logs of another shape, such as click histories beside impressions.
    """

    also: list[EventSource] = []

    @property
    def has_skips(self) -> bool:
        """Whether any of the logs is an impression log."""
        return super().has_skips or any(log.has_skips for log in self.also)

    def first_rows(self, count: int) -> Self:
        also = [log.first_rows(count) for log in self.also]
        return super().first_rows(count).model_copy(update={"also": also})
