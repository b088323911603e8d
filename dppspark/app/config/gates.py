"""The `[gates]` section."""

from datetime import date

from pydantic import PositiveInt

from dppspark.app.config.base import Section
from dppspark.slates.settings import Share


class Gates(Section):
    """Limits past which a run fails before it publishes. A share of 1 turns a gate off.

    Attributes:
        max_short: Share of slates with fewer than k items.
        max_fallback: Share of slates that went to users with nothing to score.
        max_dropped_users: Share of known users left without a slate.
        max_dropped_events: Share of event rows that could not be used.
        max_dropped_candidates: Share of candidate rows that could not be used.
        max_event_age_days: Days from the latest event to the run date. The default lets a holiday
            pass, but not a date in the wrong month.
        max_drop: Share by which the users, items, events or a feature column's values may fall
            from the night before. Below 1, a table of exclusions may not become empty either.
        max_collapse: Share by which the effective number of items shown may fall likewise.
        accept: The run date on which such a change is meant. Later nights compare with that one.
    """

    max_short: Share = 0.5
    max_fallback: Share = 0.5
    max_dropped_users: Share = 0.2
    max_dropped_events: Share = 0.5
    max_dropped_candidates: Share = 0.5
    max_event_age_days: PositiveInt = 28
    max_drop: Share = 0.5
    max_collapse: Share = 0.75
    accept: date | None = None
