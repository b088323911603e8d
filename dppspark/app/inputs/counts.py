"""What a run read, and what it could not use."""

from datetime import UTC, datetime

from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.app.inputs.reading import Sources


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
    only_log = sources.table is None and sources.newcomers is None
    items, notes = _count_items(sources)
    counts = Counts(
        users=log.sizes[0] if log and only_log else users.count(), items=items, item_notes=notes
    )
    if log is not None:
        counts.event_rows, counts.later_events = log.tally.rows, log.tally.later
        counts.dropped_events = log.tally.dropped
        counts.latest_event = datetime.fromtimestamp(log.tally.last, UTC)
    return counts


def _count_items(sources: Sources) -> tuple[int, dict[str, int]]:
    table, log = sources.items, sources.log
    if table is None:
        assert log is not None
        return log.activity.count(), {}
    items = table.frame.select("item_id", "conflicting")
    if log is not None:
        items = items.join(log.activity.select("item_id"), "item_id", "full")
    states = dict(items.groupBy(F.col("conflicting")).count().collect())
    notes = {
        "rows with a null id": table.null_ids,
        "with conflicting rows": states.get(True, 0),
        "in the events but not the item table": states.get(None, 0),
    }
    return table.size, {fault: count for fault, count in notes.items() if count}
