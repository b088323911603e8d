"""The event log, and what is learned from it. Each part is computed when first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.app.config.candidates import Candidates
from dppspark.app.progress import Stages
from dppspark.errors import InputError
from dppspark.spark.candidates.als import AlsSettings, with_item_factors
from dppspark.spark.candidates.interactions import is_like, user_item_pairs
from dppspark.spark.candidates.trending import HALF_LIVES, Trend

Keep = Callable[[DataFrame], DataFrame]

_LATER = "on or after the run date"


@dataclass(frozen=True)
class LogTally:
    """How many rows a log has and why some are not used. Times are Unix seconds."""

    rows: int
    dropped: dict[str, int]
    later: int
    likes: int
    first: int
    last: int


def tally_log(marked: DataFrame, before: date, min_value: float | None) -> LogTally:
    """Count the rows that `read_events` marked, or raise an `InputError` if none is usable."""
    seconds = F.unix_seconds("time")
    measures = F.count("*"), F.count_if(is_like(min_value)), F.min(seconds), F.max(seconds)
    groups = marked.groupBy("dropped").agg(*measures).collect()
    counts = dict(sorted((reason, rows) for reason, rows, *_ in groups if reason))
    usable = [group for group in groups if group.dropped is None]
    if not usable:
        found = ", ".join(f"{reason}: {rows:,}" for reason, rows in counts.items()) or "no rows"
        raise InputError(
            f"events: no usable event before {before} ({found}). "
            "Check --run-date, and path, columns and where under [events]."
        )
    _, rows, likes, first, last = usable[0]
    later = counts.pop(_LATER, 0)
    return LogTally(rows + sum(counts.values()), counts, later, likes, first, last)


@dataclass
class Log:
    """Usable `events`. `keep` caches a frame until the inputs are closed."""

    events: DataFrame
    tally: LogTally
    settings: Candidates
    keep: Keep
    stages: Stages

    @cached_property
    def pairs(self) -> DataFrame:
        """One row per user and item."""
        return self.keep(user_item_pairs(self.events, self.settings.min_value))

    @property
    def trend(self) -> Trend:
        """How trending is scored."""
        fixed = self.settings.trending_half_life_days
        return Trend(self.tally.first, self.tally.last, (fixed,) if fixed else HALF_LIVES)

    @cached_property
    def activity(self) -> DataFrame:
        """One row per item, with its decayed counts."""
        return self.keep(self.trend.activity(self.pairs, self.settings.max_items))

    @cached_property
    def learned(self) -> DataFrame:
        """`activity` with the ALS `vector`, which is null for an item with no like."""
        with self.stages("learn item vectors"):
            if not self.tally.likes:
                raise InputError(
                    "events: no event shows interest, so nothing can be learned. Check "
                    "columns.value and columns.clicked under [events], and min_value under "
                    "[candidates]."
                )
            als = AlsSettings(**self.settings.als.model_dump())
            return self.keep(with_item_factors(self.pairs, self.activity, self.tally.likes, als))
