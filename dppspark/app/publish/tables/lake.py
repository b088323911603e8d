"""What Delta and Iceberg tables share: the connector's own commit replaces a date atomically."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial
from typing import ClassVar

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dppspark.app.io import catalog
from dppspark.app.publish.tables import schemas
from dppspark.app.publish.tables.base import Table
from dppspark.app.publish.tables.layout import RUN_DATE, Commit, date_literal, read_marker
from dppspark.app.runtime.connectors import require_connector

_ATTEMPTS = 4


class LakeTable(Table):
    """A table with a log of commits, by path or by catalog name."""

    #: What the connector's errors say when another commit got in the way.
    conflict_pattern: ClassVar[str]

    @abstractmethod
    def _overwrite(self, rows: DataFrame, commit: Commit) -> None:
        """Commit `rows` in place of the date, unless another run has published it."""

    @abstractmethod
    def _history(self, since: int | None, version: int) -> Iterator[Commit]:
        """Yield our commits after `since` and up to `version`, latest first."""

    @abstractmethod
    def _path_has_table(self) -> bool: ...

    def open(self) -> None:
        form = self.output.format
        require_connector(self.spark, form)
        if self.output.path:
            self.name = catalog.PATH_NAMES[form](self.spark, self.location)
        else:
            self.name = catalog.sql_name(self.spark, self.output.place)
        super().open()

    def exists(self) -> bool:
        return self._path_has_table() if self.output.path else self._has_place()

    def dates(self) -> list[date]:
        if not self.exists():
            return []
        return sorted(row[0] for row in self._read(None).select(RUN_DATE).distinct().collect())

    def _state(self) -> int | None:
        if not self.exists():
            return None
        return catalog.VERSIONS[self.output.format](self.spark, self.name)

    def _commits(self, since: int | None = None) -> dict[date, Commit]:
        version = self._state()
        if version is None or version == since:
            return {}
        return {commit.day: commit for commit in reversed(list(self._history(since, version)))}

    def _schema(self) -> StructType | None:
        return self.spark.table(self.name).schema if self.exists() else None

    def _read(self, dates: list[date] | None) -> DataFrame:
        # One snapshot, so that rows derived from these do not change when we publish.
        options = catalog.at_version(self._state())
        rows = self.spark.read.options(**options).table(self.name)
        if dates is None:
            return rows
        return rows.where(F.col(RUN_DATE).isin(*map(date_literal, dates)))

    @contextmanager
    def _prepared(self, rows: DataFrame, commit: Commit) -> Iterator[Callable[[], None]]:
        if rows.isEmpty():
            raise self._empty(commit.day)
        if not self._has_place():
            self._create_table(self.name, rows.schema)
        yield partial(self._write, rows, commit)

    def _write(self, rows: DataFrame, commit: Commit) -> None:
        """Commit, and again if what got in the way was no run of this date: a compaction, say."""
        if self._start is None:  # another first run may have made the table since we looked
            self._mark.check_place(self.spark)
        if self._uses_files and not read_marker(self.location):
            self._mark.write(self.location)
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                if added := self._check_schema(rows.schema):
                    catalog.add_columns(self.spark, self.name, added)
                return self._overwrite(schemas.fitted(rows, self._schema()), commit)
            except Exception as error:
                if not re.search(self.conflict_pattern, str(error)):
                    raise
                self._check_unchanged(commit.day)
                self._check_lock()
                if not attempts_left:
                    raise
