"""`dppspark readout`: measure the slates that were published on the events that followed."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from functools import reduce
from typing import Any

from pydantic import BaseModel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from rich.console import Group
from rich.table import Table as Grid
from rich.text import Text

from dppspark.app.config import Config
from dppspark.app.feedback import HeldOutPeriod
from dppspark.app.inputs import read_pool
from dppspark.app.io.sources import read_events
from dppspark.app.nightly.dates import resolve_run_date
from dppspark.app.nightly.plan import load_plan
from dppspark.app.publish.tables import Table, open_table
from dppspark.app.report.measures import OUTCOMES
from dppspark.app.runtime.progress import Stages
from dppspark.errors import InputError
from dppspark.slates.spec import SlateSpec
from dppspark.spark.caching import cached
from dppspark.spark.evaluation.results import Estimate
from dppspark.spark.experiment.api import readout
from dppspark.spark.experiment.results import HOLDOUT, Readout
from dppspark.spark.slates.request import SlateRequest
from dppspark.spark.values import is_before

_VERDICTS = {1: "higher than", 0: "not measurably different from", -1: "lower than"}


class ReadoutSummary(BaseModel):
    """Each arm's figures, and the estimates for other settings."""

    readout: Readout
    seconds: dict[str, float]

    def __rich__(self) -> Group:
        found, precision = self.readout, OUTCOMES["precision"].style
        arms = [f"{arm} ({users:,} users)" for arm, users in found.users.items()]
        table = Grid("", *arms, *(f"gain of {arm} (95% interval)" for arm in found.gains), box=None)
        for name, metric in OUTCOMES.items():
            values = [metric.text(own[name]) for own in found.metrics.values()]
            gains = [_interval(own[name], f"+{metric.style}") for own in found.gains.values()]
            table.add_row(metric.label, *values, *gains)
        lines = [f"Slates of {found.dates[0]} to {found.dates[-1]}."]
        if found.split and found.split.passed:
            lines.append(
                f"The split is sound: the holdout has {found.split.observed:.1%} of users."
            )
        lines += [
            f"{name} would have had a precision of {_interval(own.precision, precision)}, a gain "
            f"of {_interval(own.gain, f'+{precision}')}."
            for name, own in found.alternatives.items()
            if not own.doubt
        ]
        verdicts = [
            Text(f"The {arm}'s precision is {_VERDICTS[own['precision'].sign]} the {HOLDOUT}'s.")
            for arm, own in found.gains.items()
            if not found.split or found.split.passed
        ]
        warnings = [Text(f"Warning: {warning}", "yellow") for warning in found.warnings]
        return Group(*verdicts, table, *map(Text, lines), *warnings)


def run(spark: SparkSession, config: Config, run_date: date | None) -> ReadoutSummary:
    """Read out the dates before `run_date`, on the events before it."""
    section, stages = config.readout, Stages()
    table = open_table(spark, config.require("output"), "slates")
    run_date = resolve_run_date(spark, config, run_date)
    first = run_date - timedelta(section.nights)
    if not (dates := [day for day in table.dates() if first <= day < run_date]):
        raise InputError(
            f"{table.output.place} has no slates from {first} to {run_date - timedelta(1)}. Check "
            "--run-date, which is the day after the last to read, and nights under [readout]."
        )
    slates = table.read(dates)
    events = read_events(spark, config.require("events"), run_date).where(~is_before(dates[0]))
    with ExitStack() as scope:
        others = _alternatives(table, config, _sampled_dates(slates, config), stages, scope)
        with stages("read out"):
            found = readout(
                slates,
                cached(events, scope) if others else events,
                holdout=config.experiment.holdout,
                days=section.days,
                min_value=HeldOutPeriod.before(run_date, config, config.evaluation).min_value,
                alternatives=others,
            )
    return ReadoutSummary(readout=found, seconds=stages.seconds)


def _sampled_dates(slates: DataFrame, config: Config) -> list[date]:
    """Return the dates that the alternatives are estimated from, if there are any of those."""
    if not config.readout.alternatives:
        return []
    sampled = slates.where("propensity IS NOT NULL" if "propensity" in slates.columns else "false")
    if dates := sorted(day for (day,) in sampled.select("run_date").distinct().collect()):
        return dates
    raise InputError(
        'readout.alternatives need slates that were published with mode = "sample" and '
        "propensities = true under [slates], and these were not."
    )


def _alternatives(
    table: Table, config: Config, dates: list[date], stages: Stages, scope: ExitStack
) -> dict[str, DataFrame]:
    """Build each alternative's slates for the `dates`, from one fit a date."""
    nights: dict[str, list[DataFrame]] = {name: [] for name in config.readout.alternatives}
    for day in dates:
        with ExitStack() as night:
            pool = read_pool(table, config, day, load_plan(table.spark, config, day), stages, night)
            for name, settings in config.readout.alternatives.items():
                request = _changed(pool.request, settings, config)
                with stages("build alternatives"):
                    slates = replace(pool, request=request).serve().slates
                    rows = slates.select("user_id", F.explode("item_id").alias("item_id"))
                    nights[name].append(cached(rows.withColumn("run_date", F.lit(day)), scope))
                    nights[name][-1].count()  # before the night's own caches are freed
    return {name: reduce(DataFrame.union, frames) for name, frames in nights.items()}


def _changed(request: SlateRequest, settings: dict[str, Any], config: Config) -> SlateRequest:
    """Return the request that these `settings` under `[slates]` would have made."""
    # Under the same seed the published draws would recur, and so look likelier than they were.
    reset: dict[str, Any] = {"seed": -request.spec.seed, "propensities": False}
    if "max_loss" in settings:
        reset["diversity"] = None
    if "blend" not in config.slates.model_fields_set and not request.weights.tuned_on:
        reset["blend"] = SlateSpec.blend
    return replace(request, spec=replace(request.spec, **reset | settings), holdout=None)


def _interval(estimate: Estimate, style: str) -> str:
    return f"{estimate.value:{style}} ({estimate.low:{style}} to {estimate.high:{style}})"
