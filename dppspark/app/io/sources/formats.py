"""Finding a source's files or table, and loading it with the right Spark reader."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from dppspark.app.config.sources import Source
from dppspark.app.config.spark import option_text
from dppspark.app.io import catalog
from dppspark.app.io.sources.scans import require_utf8
from dppspark.app.io.sources.text import TextFiles, read_csv, read_json
from dppspark.app.io.storage import Location
from dppspark.app.runtime.connectors import require_connector
from dppspark.errors import InputError

_SUFFIXES = {
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["csv", "tsv", "dat", "data", "txt"], "csv"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    "orc": "orc",
}
_TIME_TRAVEL = {"versionasof", "timestampasof", "snapshot-id", "as-of-timestamp", "branch", "tag"}
_FILES_RECORDED = 1000


@dataclass(frozen=True)
class Loaded:
    """A source as its reader gives it, and the files or snapshot that it was read from."""

    frame: DataFrame
    format: str
    origin: dict[str, Any]


def load(spark: SparkSession, source: Source, name: str) -> Loaded:
    """Load the source that the config calls `name`."""
    options = {key.lower(): option_text(value) for key, value in source.options.items()}
    if source.table:
        return _load_table(spark, source.table, name, options)
    paths = [_glob(spark, path) for path in source.paths]
    first, *_ = [_first_file(spark, path, name) for path in paths]
    form = source.format or _format_of(Location.of(spark, source.paths[0]), first, name)
    if form in ("delta", "iceberg"):
        return _load_lake_path(spark, source.paths, form, name, options)
    if form == "csv":
        files = TextFiles(name, paths, first, options)
        frame = read_csv(spark, files, source.names)
        if not source.row_limit:
            require_utf8(frame, files)
    elif form == "json":
        frame = read_json(spark, TextFiles(name, paths, first, options))
    else:
        frame = spark.read.format(form).options(**options).load(paths)
    return Loaded(frame, form, _files_of(frame))


def _load_table(spark: SparkSession, table: str, name: str, options: dict[str, str]) -> Loaded:
    if not spark.catalog.tableExists(table):
        raise InputError(
            f"{name}: the catalog has no table {table!r}. Correct table under [{name}], "
            "or give Spark the settings of your catalog."
        )
    form = catalog.describe(spark, table).provider
    if form not in ("delta", "iceberg"):
        frame = spark.read.options(**options).table(table)
        return Loaded(frame, "table", _files_of(frame))
    return _load_snapshot(spark, table, form, options)


def _load_lake_path(
    spark: SparkSession, paths: list[str], form: str, name: str, options: dict[str, str]
) -> Loaded:
    if len(paths) > 1:
        raise InputError(f"{name}: a {form} source is one table. Give one path under [{name}].")
    require_connector(spark, form)
    table = catalog.PATH_NAMES[form](spark, Location.of(spark, paths[0]))
    return _load_snapshot(spark, table, form, options)


def _load_snapshot(spark: SparkSession, table: str, form: str, options: dict[str, str]) -> Loaded:
    """Hold the current snapshot, unless the user chose another."""
    if not _TIME_TRAVEL & options.keys():
        options = options | catalog.at_version(catalog.VERSIONS[form](spark, table))
    snapshot = next((options[key] for key in options if key in _TIME_TRAVEL), None)
    return Loaded(spark.read.options(**options).table(table), form, {"snapshot": snapshot})


def _files_of(frame: DataFrame) -> dict[str, Any]:
    names = sorted(frame.inputFiles())
    return {"file_count": len(names), "files": names[-_FILES_RECORDED:]}


def _glob(spark: SparkSession, path: str) -> str:
    """Escape the brackets of a file or folder that has them in its name."""
    is_name = {*"[{"} & {*path} and (location := Location.of(spark, path)).exists()
    return location.literal if is_name else path


def _first_file(spark: SparkSession, path: str, name: str) -> Location:
    location = Location.of(spark, path)
    for match in location.matches():
        for file in _data_files(match):
            return file
    problem = "is empty" if location.exists() else "does not exist"
    raise InputError(
        f"{name}: {location.local or location} {problem}. Correct path under [{name}]."
    )


def _data_files(location: Location) -> Iterator[Location]:
    if not location.is_folder():
        if location.size():
            yield location
        return
    for child in location.children():
        if not child.name.startswith(("_", ".")):
            yield from _data_files(child)


def _format_of(root: Location, first: Location, name: str) -> str:
    if lake := lake_format(root):
        return lake
    for suffix in reversed(first.name.lower().split(".")[1:]):
        if suffix in _SUFFIXES:
            return _SUFFIXES[suffix]
    raise InputError(
        f"{name}: cannot tell the format of {first.name}. Set format under [{name}] to "
        '"parquet", "csv", "json", "orc", "delta" or "iceberg".'
    )


def lake_format(root: Location) -> str | None:
    """Tell a Delta or Iceberg table from plain files, whose reader would show deleted rows."""
    if not root.is_folder():
        return None
    if (root / "_delta_log").exists():
        return "delta"
    is_iceberg = any(".metadata.json" in file.name for file in (root / "metadata").children())
    return "iceberg" if is_iceberg else None
