"""Reading the logs of the `[events]` section."""

from datetime import date

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dppspark.app.config.sources import EventSource, EventsSection
from dppspark.app.io.sources.reader import read_source
from dppspark.errors import InputError
from dppspark.spark.columns import type_of
from dppspark.spark.events import mark_events


def read_events(
    spark: SparkSession,
    events: EventsSection,
    before: date | None = None,
    keep_dropped: bool = False,
) -> DataFrame:
    """Read every log as `mark_events` does. Without `keep_dropped`, give only the usable rows."""
    frame = _read_log(spark, events, "events", before)
    for number, log in enumerate(events.also):
        name = f"events.also[{number}]"
        other = _read_log(spark, log, name, before)
        _check_same_ids(frame, other, name)
        frame = frame.unionByName(other, allowMissingColumns=True)
    return frame if keep_dropped else frame.where(F.col("dropped").isNull()).drop("dropped")


def _read_log(spark: SparkSession, log: EventSource, name: str, day: date | None) -> DataFrame:
    required = ("user", "time", "impressions" if "impressions" in log.columns else "item")
    frame = read_source(spark, log, name, required, others=False, day=day)
    return mark_events(frame, day, name, log.time_format)


def _check_same_ids(first: DataFrame, other: DataFrame, name: str) -> None:
    """Allow only unions that keep every id as it is."""
    for column in ("user_id", "item_id"):
        types = type_of(first, column), type_of(other, column)
        if types[0] != types[1] and not all(isinstance(kind, T.IntegralType) for kind in types):
            raise InputError(
                f"{name}: {column} is {types[1].simpleString()} here but "
                f"{types[0].simpleString()} in the logs above. Cast it under [{name}]."
            )
