"""CSV and JSON files, as Spark parses them."""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dppspark.app.io.storage import Location
from dppspark.errors import InputError
from dppspark.spark.columns import named
from dppspark.spark.values import refuse

HEAD_BYTES = 2**18
_BAD_ROW = "_dppspark_bad_row"


@dataclass(frozen=True)
class TextFiles:
    """Text files to read.

    Attributes:
        name: The source's key in the config.
        paths: What Spark is to load.
        first: One of the files.
        options: The user's reader options, with lower-case keys.
    """

    name: str
    paths: list[str]
    first: Location
    options: dict[str, str]

    @property
    def encoding(self) -> str | None:
        return self.options.get("encoding", self.options.get("charset"))

    @cached_property
    def head(self) -> bytes:
        return self.first.head(HEAD_BYTES)

    @cached_property
    def lines(self) -> list[str]:
        """The first file's first lines, less blank ones and comments."""
        try:
            text = codecs.getincrementaldecoder(self.encoding or "utf-8")().decode(self.head)
        except UnicodeError, LookupError:
            raise wrong_encoding(self.name, self.first.name, self.encoding) from None
        comment = self.options.get("comment") or ()
        lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
        if len(self.head) == HEAD_BYTES:
            lines = lines[:-1] or lines  # the last is cut short
        lines = [line for line in lines if line.strip() and not line.startswith(comment)]
        if not lines:
            raise InputError(f"{self.name}: {self.first} is empty.")
        if "\0" in lines[0]:
            raise wrong_encoding(self.name, self.first.name, self.encoding)
        return lines


def wrong_encoding(name: str, what: str, encoding: str | None = None) -> InputError:
    """Return the error for bytes that the source called `name` cannot decode."""
    return InputError(
        f"{name}: {what} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or set "
        f'options.encoding under [{name}], for example to "windows-1252" or "UTF-16".'
    )


def read_json(spark: SparkSession, files: TextFiles) -> DataFrame:
    """Read JSON lines, or files that each hold one array of objects."""
    try:
        one_per_line = isinstance(json.loads(line := files.lines[0]), dict)
    except json.JSONDecodeError:
        one_per_line = line.startswith("{") and len(line) > HEAD_BYTES // 4  # cut short
    defaults = {"mode": "FAILFAST", "multiline": str(not one_per_line)}
    try:
        return spark.read.options(**defaults | files.options).json(files.paths)
    except (Py4JJavaError, PySparkException) as error:
        if not re.search("Malformed records|INVALID_JSON_RECORD_TYPE", str(error)):
            raise
        parser = re.search(r"Json\w+Exception: (.*)", str(error))
        raise InputError(
            f"{files.name}: {', '.join(files.paths)} has malformed JSON"
            f"{f' ({parser[1]})' if parser else ''}. It should hold one object per line, or one "
            "array of objects."
        ) from None


def read_csv(spark: SparkSession, files: TextFiles, names: Sequence[str] | None) -> DataFrame:
    """Read CSV files with every column as text. Empty rows go; a malformed one stops the run."""
    declared = re.fullmatch(r'"?sep=(.)"?\s*', files.lines[0])  # Excel's line above the header
    lines = files.lines[1:] or [""] if declared else files.lines
    separator = declared[1] if declared else _separator(files)
    rows = _rows(lines, separator)
    options = _csv_defaults(files, rows, separator, names) | files.options | {"sep": separator}
    has_header = options["header"] == "true"
    columns = _column_names(files, rows[0], names, has_header)
    if declared:
        options["header"] = "true"  # makes Spark skip that line
    elif columns == rows[0] and not names:
        options.setdefault("enforceschema", "false")  # every file must have this header
    schema = T.StructType([T.StructField(name, T.StringType()) for name in [*columns, _BAD_ROW]])
    frame = spark.read.schema(schema).options(**options).csv(files.paths)
    frame = frame.where(_is_data_row(files, columns, separator)).drop(_BAD_ROW)
    if declared:
        _require_same_start(frame, files, 1 + has_header)
    if declared and has_header:
        return frame.where(F.concat_ws("", *map(named, columns)) != "".join(rows[0]))
    return frame


def _separator(files: TextFiles) -> str:
    if given := files.options.get("sep", files.options.get("delimiter")):
        return given.replace("\\t", "\t")
    if ".tsv" in files.first.name.lower():
        return "\t"
    try:
        return csv.Sniffer().sniff(files.lines[0][:4096], ",;\t|").delimiter
    except csv.Error:  # one column
        return ","


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    if len(separator) != 1:
        return [[field.strip() for field in line.split(separator)] for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), HEAD_BYTES))
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[field.strip(" \t") for field in row] for row in rows]


def _csv_defaults(
    files: TextFiles, rows: list[list[str]], separator: str, names: Sequence[str] | None
) -> dict[str, str]:
    # In multi-line mode one task reads a whole file, and all its lines must end alike.
    has_quoted_breaks = any("\n" in field for row in rows for field in row)
    is_wide = re.search("16|32", files.encoding or "") is not None
    return {
        "header": "false" if names else "true",
        # The `::` files of MovieLens and MovieTweetings do not quote, but titles hold quotes.
        "quote": "" if separator == "::" else '"',
        "escape": '"',
        "multiline": str(has_quoted_breaks or is_wide),
        "ignoreleadingwhitespace": "true",
        "ignoretrailingwhitespace": "true",
        "columnnameofcorruptrecord": _BAD_ROW,
    }


def _column_names(
    files: TextFiles, fields: list[str], names: Sequence[str] | None, has_header: bool
) -> list[str]:
    where, section = f"{files.name}: the first line of {files.first.name}", f"[{files.name}]"
    if names and len(names) != len(fields):
        raise InputError(
            f"{where} has {len(fields)} fields, but names lists {len(names)}. Correct names or "
            f"options.sep under {section}."
        )
    names = names or [(has_header and field) or f"_c{n}" for n, field in enumerate(fields or [""])]
    name, count = Counter(name.casefold() for name in names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{where} has {name!r} twice. Name the columns with names = [...] under {section}, "
            "and set options.header = true if that line is a header."
        )
    return list(names)


def _require_same_start(frame: DataFrame, files: TextFiles, count: int) -> None:
    """Compare the files' first `count` lines, as Spark does only for a header on the first."""
    for url in frame.inputFiles():
        other = replace(files, first=Location.of(frame.sparkSession, unquote(url)))
        if other.lines[:count] != files.lines[:count]:
            raise InputError(
                f"{files.name}: {files.first.name} and {other.first.name} have different headers. "
                "Give all the same sep= line, and the same columns in the same order."
            )


def _is_data_row(files: TextFiles, columns: list[str], separator: str) -> Column:
    advice = (
        f" does not have {len(columns)} fields. Quote the fields that hold {separator!r}; if "
        f"fields hold line breaks, set options.multiLine = true under [{files.name}]."
    )
    verdict = F.when(F.concat_ws("", *map(named, columns)) == "", False)
    if files.options.get("mode", "").upper() != "PERMISSIVE":
        bad_row = refuse(f"{files.name}: the row", named(_BAD_ROW), advice)
        verdict = verdict.when(named(_BAD_ROW).isNotNull(), bad_row)
    return verdict.otherwise(True)
