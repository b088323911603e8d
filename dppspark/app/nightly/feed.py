"""Whether events still arrive, judged from the log's own count of each day."""

from collections.abc import Mapping
from datetime import date, timedelta
from statistics import median_low

_FIRST_DAYS = 3  # these set the scale, so that one day's bulk import does not
_RECENT_DAYS = 14
_PARTIAL = 0.2


def last_ordinary_day(by_day: Mapping[date, int]) -> date:
    """Return the day since which less than half a usual day's events have come.

    A few stray rows therefore do not make a dead feed look alive, while a site that shrinks takes
    its usual day down with it.
    """
    ordinary: list[int] = []
    last, waiting = min(by_day), 0
    for day, events in sorted(by_day.items()):
        waiting += events
        if len(ordinary) < _FIRST_DAYS or 2 * waiting >= median_low(ordinary[-_RECENT_DAYS:]):
            ordinary.append(events)
            last, waiting = day, 0
    return last


def missed_volume(by_day: Mapping[date, int], day: date) -> int | None:
    """Return the events that `day` would usually have, if it has some but far fewer.

    A day of the week that is always quiet is compared only with itself.
    """
    recent = [events for other, events in sorted(by_day.items()) if other < day][-_RECENT_DAYS:]
    if not recent:
        return None
    weeks = (day - timedelta(weeks=weeks) for weeks in range(1, 5))
    alike = [by_day.get(other, 0) for other in weeks if other >= min(by_day)]
    usual = min(median_low(recent), median_low(alike or recent))
    return usual if 0 < by_day.get(day, 0) < _PARTIAL * usual else None
