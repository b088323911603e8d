"""Falls in the inputs or in variety, compared with the nights that are already published."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from operator import attrgetter
from typing import Self

from pydantic import BaseModel, ValidationError

from dppspark.app.config.gates import Gates
from dppspark.app.nightly.slate_counts import SlateCounts
from dppspark.app.publish.record import load_record
from dppspark.app.publish.tables import Table
from dppspark.errors import InputError
from dppspark.spark.budget.figures import SlateFigures
from dppspark.spark.recommender.counts import InputCounts

_SIZES = {"users": "users", "items": "items", "event_rows": "events"}


class RecordedNight(BaseModel):
    """What a night counted. `churn_since` is the date with which `slates.churn` compares."""

    run_date: date
    k: int
    inputs: InputCounts
    slates: SlateCounts
    figures: SlateFigures | None = None
    churn_since: date | None = None


@dataclass(frozen=True)
class Baseline:
    """The nights that tonight is compared with.

    Attributes:
        previous: The latest one that is not after the run date.
        week_ago: Excuses a fall that comes every week, as in a log of one day's events.
        newest: In a backfill, the latest one of all. It excuses what has changed since the run
            date in a source that has no dates.
    """

    previous: RecordedNight | None = None
    week_ago: RecordedNight | None = None
    newest: RecordedNight | None = None

    @classmethod
    def of(
        cls, dates: list[date], run_date: date, read: Callable[[date], RecordedNight | None]
    ) -> Self:
        """Choose among the published `dates`. `read` gives a date's night, or None."""

        def latest(days: list[date]) -> RecordedNight | None:
            return next(filter(None, map(read, sorted(days)[:-8:-1])), None)

        return cls(
            latest([day for day in dates if day <= run_date]),
            latest([day for day in dates if day == run_date - timedelta(7)]),
            latest([day for day in dates if day > run_date]),
        )

    def has_fallen(
        self, now: float, measure: Callable[[RecordedNight], float], most: float
    ) -> bool:
        """Tell whether `now` is below the previous night's by over `most`, with no excuse."""
        kept, excuses = 1 - most, [measure(n) for n in (self.week_ago, self.newest) if n]
        is_usual = any(kept * other <= now and kept * now <= other for other in excuses)
        return bool(self.previous and now < kept * measure(self.previous) and not is_usual)


def read_baseline(table: Table, run_date: date) -> Baseline:
    """Read the records to compare tonight with. A damaged one must not stop later nights."""

    def read(day: date) -> RecordedNight | None:
        with suppress(InputError, ValidationError):
            if record := load_record(table, day):
                return RecordedNight(**record.summary)
        return None

    return Baseline.of(table.dates(), run_date, read)


def collapse(night: RecordedNight, baseline: Baseline, gates: Gates) -> Iterator[str]:
    """Yield a sentence if the slates have become far more alike, whatever their k."""

    def spread(night: RecordedNight) -> float:
        return night.figures.effective_items / night.k if night.figures else 0

    now, previous = night.figures, baseline.previous
    if (
        now
        and previous
        and previous.figures
        and baseline.has_fallen(spread(night), spread, gates.max_collapse)
    ):
        yield (
            f"The slates show in effect {now.effective_items:,.0f} items, and showed "
            f"{previous.figures.effective_items:,.0f} on {previous.run_date}."
        )


def input_losses(counts: InputCounts, baseline: Baseline, gates: Gates) -> Iterator[str]:
    """Yield a sentence for each input that has shrunk past `gates.max_drop`, or emptied."""
    if (previous := baseline.previous) is None or gates.max_drop == 1:
        return
    before, then, kept = previous.inputs, f"on {previous.run_date}", 1 - gates.max_drop
    for name, what in _SIZES.items():
        now, was = getattr(counts, name), getattr(before, name)
        if baseline.has_fallen(now, attrgetter(f"inputs.{name}"), gates.max_drop):
            yield f"There are {now:,} {what}, and there were {was:,} {then}."
    references = [before, *([baseline.newest.inputs] if baseline.newest else [])]
    for column, share in counts.filled.items():
        if all(share < kept * other.filled.get(column, 0) for other in references):
            yield (
                f"items: {column!r} has a value in {share:.1%} of rows, and had one in "
                f"{before.filled[column]:.1%} {then}."
            )
    for name in counts.empty_exclusions:
        if all(name in other.rules and other.rules[name].read for other in references):
            yield f"{name} is empty, and had {before.rules[name].read:,} rows {then}."
