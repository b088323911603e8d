"""The checks that a run must pass before it publishes: pure functions of counts and records."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

from dppspark.app.config.gates import Gates
from dppspark.app.nightly.changes import Baseline, RecordedNight, collapse, input_losses
from dppspark.app.nightly.feed import last_ordinary_day, missed_volume
from dppspark.app.nightly.slate_counts import by_reason
from dppspark.errors import InputError
from dppspark.spark.recommender.counts import InputCounts
from dppspark.spark.recommender.events import QUIET_DAYS

_DAILY = 2  # an age limit up to this says that events arrive every day
_NEARLY_EMPTY = 0.1


class _Share(NamedTuple):
    gate: str
    reasons: dict[str, int]
    whole: int
    what: str


def check_inputs(
    counts: InputCounts, baseline: Baseline, gates: Gates, run_date: date, today: date
) -> list[str]:
    """Return the warnings on tonight's inputs, or raise an `InputError` with every failed gate."""
    dropped = _Share(
        "max_dropped_events", counts.dropped_events, counts.event_rows, "events are unusable"
    )
    problems = [*_date_problems(counts, gates, run_date, today), *_excesses([dropped], gates)]
    partial = list(_partial_day(counts, run_date - timedelta(1)))
    changes = list(input_losses(counts, baseline, gates))
    if gates.max_event_age_days <= _DAILY:
        changes, partial = changes + partial, []
    accepted = _settle(problems, changes, gates, run_date)
    return [*accepted, *partial, *_input_warnings(counts, run_date)]


def check_slates(night: RecordedNight, baseline: Baseline, gates: Gates) -> list[str]:
    """Return the warnings on tonight's slates, or raise an `InputError` with every failed gate."""
    counts, problems = night.slates, []
    if not counts.slates:
        reasons = by_reason(counts.no_slate) or "there are no users"
        problems.append(f"No user has a slate ({reasons}). Check the run date, inputs and rules.")
    if counts.duplicates:
        problems.append(f"{counts.duplicates:,} items or users are repeated.")
    dropped, cold = counts.dropped_candidates, {"nothing to score": counts.fallback}
    shares = [
        _Share("max_dropped_candidates", dropped, counts.candidates, "candidates are unusable"),
        _Share("max_short", counts.short, counts.slates, "slates are short"),
        _Share("max_fallback", cold, counts.slates, "slates are fallbacks"),
    ]
    if counts.slates:
        shares.append(
            _Share("max_dropped_users", counts.no_slate, counts.users, "users have no slate")
        )
    problems += _excesses(shares, gates)
    return _settle(problems, list(collapse(night, baseline, gates)), gates, night.run_date)


def _staleness(counts: InputCounts, run_date: date, limit: int) -> str | None:
    """Say how long ago the events stopped, if that is more than `limit` days."""
    if counts.latest_event is None:
        return None
    if (age := (run_date - counts.latest_event.date()).days) > limit:
        return f"The latest event is {age:,} days old"
    last = last_ordinary_day(counts.events_by_day) if counts.events_by_day else run_date
    if (age := (run_date - last).days) > max(limit, QUIET_DAYS):
        stray = sum(events for day, events in counts.events_by_day.items() if day > last)
        return f"The events all but stop on {last}, {age:,} days earlier, with only {stray:,} since"
    return None


def _date_problems(counts: InputCounts, gates: Gates, run_date: date, today: date) -> Iterator[str]:
    latest = max(today, counts.latest_event.date()) if counts.latest_event else today
    if (run_date - latest).days > QUIET_DAYS:
        yield f"That date is {(run_date - today).days:,} days from now. Check --run-date."
    elif stale := _staleness(counts, run_date, gates.max_event_age_days):
        yield (
            f"{stale}; gates.max_event_age_days allows {gates.max_event_age_days}. "
            "Check --run-date, and that events still arrive."
        )


def _partial_day(counts: InputCounts, day: date) -> Iterator[str]:
    if usual := missed_volume(counts.events_by_day, day):
        yield (
            f"{day} has only {counts.events_by_day[day]:,} events, where about {usual:,} are "
            "usual. It may not be fully loaded."
        )


def _input_warnings(counts: InputCounts, run_date: date) -> Iterator[str]:
    if stale := _staleness(counts, run_date, QUIET_DAYS):
        yield f"{stale}. Check --run-date, and that events still arrive."
    for column, share in counts.filled.items():
        if share < _NEARLY_EMPTY:
            yield f"items: {column!r} has a value in only {share:.1%} of rows."
    for name in counts.empty_exclusions:
        yield f"{name} is empty, so it excluded nothing."


def _excesses(shares: Iterable[_Share], gates: Gates) -> Iterator[str]:
    for gate, reasons, whole, what in shares:
        part, limit = sum(reasons.values()), getattr(gates, gate)
        if part > limit * whole:
            yield (
                f"{part:,} of {whole:,} {what} ({by_reason(reasons)}). That is "
                f"{part / whole:.1%}: fix the cause, or raise gates.{gate} from {limit:g}."
            )


def _settle(problems: list[str], changes: list[str], gates: Gates, run_date: date) -> list[str]:
    """Refuse the night for any of the `problems`, and for `changes` that were not accepted."""
    if changes and gates.accept != run_date:
        advice = f"If that is meant, run once with --set gates.accept={run_date}."
        problems = [*problems, *changes, advice]
    if problems:
        raise InputError("\n  ".join([f"Nothing was published for {run_date}.", *problems]))
    return [f"Accepted: {change}" for change in changes]
