"""The date that a run is for."""

import sys
from collections.abc import Sequence
from datetime import date, timedelta

from pyspark.sql import SparkSession

from dppspark.app.config import Config
from dppspark.app.io.sources import read_events
from dppspark.errors import InputError
from dppspark.spark.recommender.events import default_run_date, today


def resolve_run_date(
    spark: SparkSession, config: Config, run_date: date | None, published: Sequence[date] = ()
) -> date:
    """Return `run_date` if given, else today, or the day after the last event of an ended log.

    If later dates are already `published`, events have stopped arriving, and that is an error.
    """
    if run_date is not None:
        return run_date
    now = today(spark)
    if config.events is None or any(log.is_dated for log in (config.events, *config.events.also)):
        return now
    if (day := default_run_date(read_events(spark, config.events, now), now)) == now:
        return now
    last = day - timedelta(1)
    if published and max(published) > day:
        raise InputError(
            f"Nothing was published. The events end on {last}, {(now - last).days:,} days ago, and "
            f"slates exist up to {max(published)}. Check that events still arrive. If the pause is "
            "meant, pass --run-date."
        )
    print(f"The events end on {last}, so this run is for the next day, not today.", file=sys.stderr)
    return day
