"""Hold the latest days of events out, and replay the night before them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import DataFrame, SparkSession

from dppspark.app.config import Config
from dppspark.app.config.evaluation import EvaluationSection
from dppspark.app.inputs import read_pool
from dppspark.app.io.sources import read_events
from dppspark.app.nightly.plan import SlatePlan
from dppspark.app.publish.tables import open_table
from dppspark.app.runtime.progress import Stages
from dppspark.errors import InputError
from dppspark.spark.budget.solving import budget_sample
from dppspark.spark.caching import cached
from dppspark.spark.ids import in_share
from dppspark.spark.relevance.histories import is_like
from dppspark.spark.slates.request import SlateRequest
from dppspark.spark.values import is_before


@dataclass(frozen=True)
class HeldOutPeriod:
    """The days that are held out, and which of their events are hits."""

    first_day: date
    last_day: date
    feedback: str
    min_value: float | None
    user_share: float

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @classmethod
    def before(
        cls, run_date: date, config: Config, own: EvaluationSection | None = None
    ) -> HeldOutPeriod:
        """Return the days before `run_date`, as `[tuning]` describes them unless `own` does."""
        own, tuning = own or EvaluationSection(), config.tuning
        least = (
            own.min_value,
            tuning.min_value,
            config.candidates.min_value if config.candidates else None,
        )
        feedback = own.feedback or tuning.feedback
        if feedback == "impressions" and not config.require("events").has_skips:
            raise InputError(
                'feedback = "impressions" needs a log with skips. Set columns.clicked or '
                'columns.impressions under [events], or use feedback = "events".'
            )
        return cls(
            first_day=run_date - timedelta(own.holdout_days or tuning.holdout_days),
            last_day=run_date - timedelta(1),
            feedback=feedback,
            min_value=next((value for value in least if value is not None), None),
            user_share=own.user_share or tuning.user_share,
        )


@dataclass(frozen=True)
class HeldOutNight:
    """The night of the first held-out day, which has seen none of the `clicks`.

    Attributes:
        candidates: Those of the users who clicked.
        request: The plan's, with that night's rules.
        sample: The candidates of the users whom that night's budget is solved on.
        users: user_id of all who were known that night.
        history: The clicks before that night.
        shown: Under impression feedback, all that the users were shown on the held-out days.
    """

    candidates: DataFrame
    items: DataFrame
    request: SlateRequest
    sample: DataFrame
    users: DataFrame
    history: DataFrame
    clicks: DataFrame
    shown: DataFrame | None


@contextmanager
def hold_out(
    spark: SparkSession, config: Config, period: HeldOutPeriod, plan: SlatePlan, stages: Stages
) -> Iterator[HeldOutNight]:
    """Read the feedback, and the inputs that its users' slates would have been built from."""
    _require_older_scores(config, period)
    table = open_table(spark, config.require("output"), "slates")
    with ExitStack() as scope:
        with stages("read feedback"):
            events = cached(_feedback(spark, config, period), scope)
            clicks = events.where("hit").drop("hit")
            _require_clicks(clicks, period)
        pool = read_pool(table, config, period.first_day, plan, stages, scope)
        inputs, shown = pool.inputs, events if period.feedback == "impressions" else None
        assert inputs.events is not None
        yield HeldOutNight(
            candidates=pool.candidates(clicks, shown),
            items=pool.items,
            request=pool.request,
            sample=pool.candidates(budget_sample(inputs.users)),
            users=inputs.users,
            history=inputs.events.where("clicked"),
            clicks=inputs.ids.match(clicks, "events"),
            shown=None if shown is None else inputs.ids.match(shown, "events"),
        )


def _feedback(spark: SparkSession, config: Config, period: HeldOutPeriod) -> DataFrame:
    events = read_events(spark, config.require("events"), period.last_day + timedelta(1))
    events = events.where(~is_before(period.first_day))
    if period.user_share < 1:
        events = events.where(in_share("user_id", period.user_share))
    hit = is_like(period.min_value).alias("hit")
    events = events.select("user_id", "item_id", "time", "value", hit)
    return events if period.feedback == "impressions" else events.where("hit")


def _require_clicks(clicks: DataFrame, period: HeldOutPeriod) -> None:
    if clicks.isEmpty():
        raise InputError(
            f"events: no event from {period.first_day} to {period.last_day} counts as a hit. "
            "Check --run-date, holdout_days and min_value."
        )


def _require_older_scores(config: Config, period: HeldOutPeriod) -> None:
    table = config.candidates
    if table and table.is_table and not (table.is_dated or table.scores_are_older):
        raise InputError(
            f"candidates: the table has no date, so its scores may have seen the events from "
            f"{period.first_day} on, which would judge them. Put {{run_date}} in its path or "
            "where. If the scores are older than that, set candidates.scores_are_older = true."
        )
