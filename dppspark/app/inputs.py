"""Read what a config points at, as it stood before a date, and hand it to the library."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from dppspark.app.config import Config
from dppspark.app.config.candidates import CandidatesSection
from dppspark.app.config.items import ItemsSection
from dppspark.app.config.sources import with_run_date
from dppspark.app.io.sources import read_events, read_source
from dppspark.app.io.sources.reader import is_columnar
from dppspark.app.nightly.plan import SlatePlan
from dppspark.app.nightly.rules import build_rules
from dppspark.app.publish.tables import Table
from dppspark.app.runtime.failures import first_line
from dppspark.app.runtime.progress import Stages
from dppspark.errors import InputError
from dppspark.spark.features.spec import FeatureSpec
from dppspark.spark.recommender.inputs import Inputs, RawTables, prepare_inputs
from dppspark.spark.recommender.model_scores import Models
from dppspark.spark.recommender.pool import CandidatePool, build_pool
from dppspark.spark.values import as_time
lazy from dppspark.app.models import load_model  # slow to import


def read_inputs(
    spark: SparkSession, config: Config, day: date, scope: ExitStack, needs_events: bool = True
) -> Inputs:
    """Read the inputs of one date. What they cache is freed when `scope` is closed."""
    section = config.candidates or CandidatesSection()
    log = config.require("events") if needs_events and not section.is_table else config.events
    raw = RawTables(
        events=read_events(spark, log, day, keep_dropped=True) if log else None,
        items=read_items(spark, config.items, day) if config.items else None,
        dated_items=bool(config.items and "time" in config.items.columns),
        item_columns=[
            *config.rules.item_columns,
            *filter(None, [config.evaluation.category]),
        ],
        earlier=read_earlier_candidates(spark, config, day),
        candidates=read_candidates(spark, section, day) if section.is_table else None,
        scores=section.scores,
        newcomers=_read_newcomers(spark, section, day),
        models=load_models(spark, section, day),
        slow=[name for name in ("events", "items") if not is_columnar(spark, name)],
    )
    return prepare_inputs(raw, config.items or FeatureSpec(), section.spec, day, scope)


def read_pool(
    table: Table,
    config: Config,
    day: date,
    plan: SlatePlan,
    stages: Stages,
    scope: ExitStack,
    fitted: Mapping[str, Any] | None = None,
) -> CandidatePool:
    """Return what the slates of one date of `table` are chosen from."""
    with stages("read"):
        rules = build_rules(table.spark, config, day, table)
        inputs = read_inputs(table.spark, config, day, scope)
    with stages("fit relevance"):
        return build_pool(inputs, replace(plan.request, rules=rules), scope, fitted)


def read_items(spark: SparkSession, section: ItemsSection, day: date) -> DataFrame:
    """Read the rows of `[items]`."""
    rows = read_source(spark, section, "items", ("item",), ("title",), day=day)
    rows = _with_derived(rows, section, day)
    if "time" not in section.columns:
        return rows
    return rows.withColumn("time", as_time(rows, "time", "items", section.time_format))


def read_candidates(spark: SparkSession, section: CandidatesSection, day: date) -> DataFrame:
    """Read the user's own candidates. Other columns than the scores are kept only for models."""
    required = ("user", "item", *section.scores)
    return read_source(spark, section, "candidates", required, others=bool(section.models), day=day)


def read_earlier_candidates(
    spark: SparkSession, config: Config, day: date
) -> tuple[date, DataFrame] | None:
    """Read the candidates of `slates.calibration_days` before `day`, if that is set."""
    if not (days := config.slates.calibration_days):
        return None
    if not (config.events and config.candidates and config.candidates.is_dated):
        raise InputError(
            "slates.calibration_days needs [events], and a [candidates] table with {run_date} in "
            "its path or where. Candidates that are made from events need no calibration."
        )
    return day - timedelta(days), read_candidates(spark, config.candidates, day - timedelta(days))


def load_models(spark: SparkSession, section: CandidatesSection, day: date) -> Models:
    """Load the latest model of each component that was fitted no later than `day`."""
    if not section.models:
        return {}
    return {name: load_model(spark, place, day) for name, place in section.models.items()}


def _with_derived(rows: DataFrame, section: ItemsSection, day: date) -> DataFrame:
    for name, sql in section.derived.items():
        try:
            rows = rows.withColumn(name, F.expr(with_run_date(sql, day)))
        except (AnalysisException, ParseException) as error:
            raise InputError(
                f"items: Spark cannot use derived.{name} = {sql!r}: {first_line(error)} "
                "Correct it under [items]."
            ) from None
    return rows


def _read_newcomers(spark: SparkSession, section: CandidatesSection, day: date) -> DataFrame | None:
    if section.users is None:
        return None
    return read_source(spark, section.users, "candidates.users", ("user",), others=False, day=day)
