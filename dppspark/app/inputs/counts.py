"""What a run read, and what it could not use."""

from datetime import UTC, datetime

from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.app.inputs.reading import Sources
from dppspark.spark.candidates.keys import item_key


class Counts(BaseModel):
    """Counts for a run's summary and gates.

    Attributes:
        users: All known users.
        item_notes: How many items, or item rows, had each fault.
        event_rows: Events before the date, usable or not.
        dropped_events: The unusable ones, by reason.
        later_events: Events on or after the date.
        trending_half_life_days: The one in use, once candidates have been generated.
    """

    users: int
    items: int
    item_notes: dict[str, int]
    event_rows: int = 0
    dropped_events: dict[str, int] = {}
    later_events: int = 0
    latest_event: datetime | None = None
    trending_half_life_days: float | None = None


def count_inputs(sources: Sources, users: DataFrame) -> Counts:
    """Count `users`, items and events."""
    log = sources.log
    groups = _states(sources, users).groupBy("state").count().collect()
    states = {row["state"]: row["count"] for row in groups}
    notes = {
        "rows with a null id": sources.items.null_ids if sources.items else 0,
        "with conflicting rows": states.get("conflicting", 0),
        "in the events but not the item table": states.get("absent", 0),
    }
    counts = Counts(
        users=states.get("user", 0),
        items=states.get("item", 0) + states.get("conflicting", 0),
        item_notes={fault: count for fault, count in notes.items() if count},
    )
    if log is not None:
        counts.event_rows, counts.later_events = log.tally.rows, log.tally.later
        counts.dropped_events = log.tally.dropped
        counts.latest_event = datetime.fromtimestamp(log.tally.last, UTC)
    return counts


def _states(sources: Sources, users: DataFrame) -> DataFrame:
    """Return a `state` for every user and item, so that one query counts them all."""
    table, log = sources.items, sources.log
    if table is None:
        assert log is not None
        items = log.items.select(F.lit(False).alias("conflicting"))
    elif log is None:
        items = table.frame
    else:
        listed = table.frame.select(item_key().alias("key"), "conflicting")
        rows = listed.union(log.items.select("key", F.lit(None)))
        items = rows.groupBy("key").agg(F.max("conflicting").alias("conflicting"))
    conflicting = F.col("conflicting")
    state = F.when(conflicting, "conflicting").when(~conflicting, "item").otherwise("absent")
    return items.select(state.alias("state")).union(users.select(F.lit("user")))
