"""How a run ended, for a scheduler that cannot learn it from spark-submit's status."""

import sys
from datetime import UTC, date, datetime
from typing import Any, Literal

from pydantic import BaseModel
lazy from pyspark.sql import SparkSession  # a mistake in the config is reported without pyspark

from dppspark.app.runtime.failures import ConflictError, first_line
from dppspark.app.runtime.secrets import masked
from dppspark.errors import InputError
lazy from dppspark.app.io.storage import Location
lazy from dppspark.app.runtime import yarn
lazy from dppspark.app.runtime.jvm import start_java

FAILED, CONFLICT = 1, 3


class RunOutcome(BaseModel):
    """The content of the `--outcome` file. A driver that was killed leaves it at "running".

    Attributes:
        done: The dates that this run finished.
        conflicts: The dates that another run published first.
    """

    outcome_version: Literal[1] = 1
    command: str
    status: Literal["running", "succeeded", "failed", "conflict"] = "running"
    exit_code: int | None = None
    message: str | None = None
    done: list[date] = []
    conflicts: list[date] = []
    application_id: str | None = None
    updated: datetime | None = None


class Reporter:
    """Keeps a run's outcome in a file, if one was asked for, and tells YARN of a refusal."""

    def __init__(self, command: str, path: str | None) -> None:
        self.outcome, self._path = RunOutcome(command=command), path
        self._file: Location | None = None

    def start(self, spark: SparkSession) -> None:
        self.outcome.application_id = spark.sparkContext.applicationId
        if self._path:
            self._file = Location.of(spark, self._path)
            self._write()

    def succeed(self) -> None:
        self._end("succeeded", 0)

    def fail(self, error: Exception, message: str) -> None:
        self.outcome.message = message
        if isinstance(error, ConflictError):
            self._end("conflict", CONFLICT)
        else:
            self._end("failed", FAILED)
        if isinstance(error, InputError) and self.outcome.application_id:  # a retry would fail too
            yarn.give_up(message)

    def _end(self, status: Any, exit_code: int) -> None:
        self.outcome.status, self.outcome.exit_code = status, exit_code
        try:
            self._write()
        except Exception as error:
            reason = f"Warning: cannot write the outcome to {self._path}: {first_line(error)}"
            print(masked(reason), file=sys.stderr)

    def _write(self) -> None:
        if self._path:
            self._file = self._file or _without_session(self._path)
            self.outcome.updated = datetime.now(UTC)
            self._file.write_text(self.outcome.model_dump_json(indent=2) + "\n")


def _without_session(path: str) -> Location:
    java = start_java({}, is_small=True)
    spark = java.org.apache.spark
    hadoop_conf = spark.deploy.SparkHadoopUtil.get().newConfiguration(spark.SparkConf())
    return Location.on(java, hadoop_conf, path)
