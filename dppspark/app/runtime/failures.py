"""Turning a failure into one message, when the user can do something about it."""

import re
import subprocess
import sys
from contextlib import suppress
from datetime import date

from dppspark.errors import InputError

JAVA_VERSIONS = "Use Java 25, or 17 or 21 with Spark 4.0 and 4.1."

# Raised on a Python worker, or by `raise_error` inside a query. A comma follows in a printed plan.
_OURS = re.compile(r"InputError: (?!,)(.+?)(?: SQLSTATE: \w+)?$", re.MULTILINE)

_PYTHON_MEMORY = (
    "The driver's Python ran out of memory. Give it more, or lower candidates.als.max_events, "
    "candidates.als.rank or candidates.max_items."
)
_JAVA_KILLED = (
    "Spark's JVM was killed, which the system does when the machine runs out of memory. Leave "
    "room for Python beside driver.memory under [spark], or use a larger machine."
)
_CAUSES = {
    r"OutOfMemoryError|UNABLE_TO_ACQUIRE_MEMORY|SparkOutOfMemory": (
        "Spark ran out of memory. Raise --driver-memory (in local mode) or --executor-memory, "
        "or set driver.memory under [spark]."
    ),
    r"bigger than spark.driver.maxResultSize": (
        "Too much was sent to the driver. Lower candidates.als.max_events or candidates.max_items, "
        "or raise driver.maxResultSize under [spark]."
    ),
    r"No space left on device": (
        "A disk is full: spark.local.dir, or that of a file being written. Free some space."
    ),
    r"No module named '(?:dppspark|numba|pyarrow|pandas|numpy)": (
        "The executors' Python lacks dppspark or a dependency. Pack them with scripts/pack.sh "
        "and pass the archive with --archives."
    ),
    r"CSV header does not conform|CSV header is not equal": (
        "The CSV files of one source have different headers. Give all the same columns in the "
        "same order."
    ),
    r"MALFORMED_RECORD_IN_PARSING|Malformed records are detected|INVALID_JSON_RECORD_TYPE": (
        "A JSON or CSV file has a malformed record. JSON files hold one object per line, or one "
        "array of objects."
    ),
    r"is not a Parquet file|CANNOT_READ_FILE_FOOTER|Not in GZIP format|end of input stream": (
        "A file is damaged, or is not in the source's format."
    ),
    r"PARQUET_COLUMN_DATA_TYPE_MISMATCH|Parquet column cannot be converted": (
        "The Parquet files of one source give a column different types."
    ),
    r"\[(?:CAST_INVALID_INPUT|CAST_OVERFLOW|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP)\]": (
        "A SQL expression failed on a row. Check where and columns in the config."
    ),
    r"DATETIME_PATTERN|Illegal pattern character|Unknown pattern letter|PARSE_DATETIME_BY_NEW": (
        'Spark cannot use time_format. Write a pattern such as "d/M/yyyy H:mm".'
    ),
    r"PARSE_SYNTAX_ERROR|INVALID_IDENTIFIER": "A table name or SQL expression is not valid.",
    r"REQUIRES_SINGLE_PART_NAMESPACE|CatalogNotFound|CATALOG_NOT_FOUND": (
        "A table's name starts with a catalog that Spark does not know. Define it with "
        "spark.sql.catalog.NAME, or use a path."
    ),
    r"No FileSystem for scheme|ClassNotFoundException: Class org.apache.hadoop.fs": (
        "Spark has no connector for a path's file system. Add it with --packages."
    ),
    r"Permission denied|AccessDenied|AccessControlException|Mkdirs failed|Read-only file system": (
        "A path cannot be read or written. Check its permissions."
    ),
    r"getSubject is (?:not )?supported": f"This Java is too new for this Spark. {JAVA_VERSIONS}",
    r"UnsupportedClassVersionError": "A connector needs a newer Java.",
    r"Could not parse Master URL|INVALID_CONF_VALUE": "A Spark setting is not valid.",
}


class ConflictError(InputError):
    """Another run published the same date first."""

    def __init__(self, message: str, day: date) -> None:
        super().__init__(message)
        self.day = day


class StoreError(OSError):
    """The store failed a run while it published. Another try may succeed."""


def user_message(error: BaseException) -> str | None:
    """Return the message for a mistake in the input or set-up, or None for any other failure."""
    if isinstance(error, InputError | StoreError):
        return str(error)
    if isinstance(error, MemoryError):
        return _PYTHON_MEMORY
    if _java_was_killed(error):  # the error's own text is in there, and cannot be read
        return _JAVA_KILLED
    text = _full_text(error)
    if ours := _OURS.findall(text):
        return ours[-1].strip()
    for pattern, advice in _CAUSES.items():
        if found := re.search(rf"^.*(?:{pattern}).*$", text, re.MULTILINE):
            file = re.search(r"(?:reading file|CSV file:) (\S+?)\.?(?:\s|$)", text)
            where = f"\n  File: {file[1]}" if file else ""
            return f"{advice}{where}\n  Spark said: {_tidy(found[0])}"
    return None


def is_full_store(error: BaseException) -> bool:
    """Tell whether a write through Hadoop found no room, rather than one to Spark's own disk."""
    text = _full_text(error)
    is_full = re.search(r"No space left on device|Disk quota exceeded|QuotaExceededException", text)
    return bool(is_full and re.search(r"org\.apache\.hadoop\.(fs|hdfs)\.", text))


def first_line(error: BaseException) -> str:
    """Return the sentence at the top of a Spark error."""
    text = re.sub(r"^An error occurred while calling .*\n: ", "", str(error).strip())
    return _tidy(text.partition("\n")[0])


def _java_was_killed(error: BaseException) -> bool:
    context = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    process = getattr(getattr(context, "_gateway", None), "proc", None)
    if process and (isinstance(error, ConnectionError) or "py4j" in type(error).__module__):
        with suppress(subprocess.TimeoutExpired):  # its sockets close before it has ended
            return process.wait(timeout=1) == -9
    return False


def _full_text(error: BaseException) -> str:
    """Return the message with its JVM causes, which pyspark leaves out of some errors."""
    trace = error.getStackTrace() if hasattr(error, "getStackTrace") else None
    return f"{error}\n{trace or ''}"


def _tidy(line: str) -> str:
    line = re.sub(r"^.*(?:Exception|Error): ", "", line.strip())
    return re.sub(r" SQLSTATE: .*", "", line)[:400]
