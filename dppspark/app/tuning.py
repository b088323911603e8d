"""Tune as of a date, from the config."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from typing import Any

from pyspark.sql import SparkSession

from dppspark.app.config import Config
from dppspark.app.feedback import HeldOutPeriod, hold_out
from dppspark.app.io.sources import read_source
from dppspark.app.nightly.plan import make_plan
from dppspark.app.runtime.progress import Stages
from dppspark.errors import InputError
from dppspark.slates.settings import settings_for
from dppspark.spark.tuning.run import TuningResult, tuning_run
from dppspark.spark.tuning.search import Search
from dppspark.spark.tuning.window import Window


@contextmanager
def tuned_as_of(
    spark: SparkSession, config: Config, run_date: date, stages: Stages
) -> Iterator[TuningResult]:
    """Tune on the days before `run_date`. The result's weights can be read inside the block."""
    search, request = search_of(config), make_plan(config, run_date).request
    search.check(len(request.scores), request.spec.mode)
    segments, roles, names = None, ("user", "segment"), request.scores
    if source := config.tuning.segments:
        segments = read_source(spark, source, "tuning.segments", roles, others=False, day=run_date)
    is_table = config.candidates and config.candidates.is_table
    constant = names.index("diversity") if "diversity" in names and not is_table else None
    with _window(spark, config, run_date, stages) as window, ExitStack() as scope:
        with stages("search"), closing(_earlier_windows(spark, config, run_date)) as earlier:
            tuned = scope.enter_context(tuning_run(window, search, segments, earlier, constant))
        _check_evidence(tuned, config, HeldOutPeriod.before(run_date, config))
        yield tuned


def search_of(config: Config) -> Search:
    """Return the search that `[tuning]` describes, with the blend and budget of `[slates]`."""
    slates = config.slates
    usual: dict[str, Any] = {
        "blends": None if slates.blend == "auto" else [slates.blend],
        "max_loss": slates.max_loss,
    }
    return Search(**usual | settings_for(Search, dict(config.tuning)))


@contextmanager
def _window(spark: SparkSession, config: Config, end: date, stages: Stages) -> Iterator[Window]:
    period = HeldOutPeriod.before(end, config)
    plan = make_plan(config, period.first_day)
    with hold_out(spark, config, period, plan, stages) as held:
        yield Window(held.candidates, held.items, held.clicks, held.request, held.sample)


def _earlier_windows(spark: SparkSession, config: Config, run_date: date) -> Generator[Window]:
    """Yield the windows before the latest, one at a time, as far back as the inputs reach."""
    table, section = config.candidates, config.tuning
    if table and table.is_table and not table.is_dated:
        return  # its scores are known to be older than the latest window only
    for back in range(1, section.windows):
        end = run_date - timedelta(back * section.holdout_days)
        with ExitStack() as scope:
            try:
                window = scope.enter_context(_window(spark, config, end, Stages()))
            except InputError:
                return
            yield window


def _check_evidence(tuned: TuningResult, config: Config, period: HeldOutPeriod) -> None:
    """Refuse to let a handful of hits decide what every user is served."""
    hits = tuned.curve.hit_rate.max() * tuned.clicks
    if hits < config.tuning.min_hits:
        raise InputError(
            f"tuning: the best slates hold only {hits:.0f} of the {tuned.clicks:,} items chosen "
            f"from {period.first_day} to {period.last_day}, too few to tell settings apart. "
            f"Nothing was published. Raise tuning.holdout_days, or lower tuning.min_hits "
            f"(now {config.tuning.min_hits})."
        )
