"""`dppspark slates`: publish a varied slate for every user."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import date

from pyspark.sql import DataFrame, SparkSession

from dppspark.app.config import Config
from dppspark.app.inputs import read_inputs
from dppspark.app.nightly.changes import RecordedNight, read_baseline
from dppspark.app.nightly.dates import resolve_run_date
from dppspark.app.nightly.decisions import Decisions
from dppspark.app.nightly.freshness import previous_date
from dppspark.app.nightly.gates import check_inputs, check_slates
from dppspark.app.nightly.plan import load_plan
from dppspark.app.nightly.rules import build_rules
from dppspark.app.nightly.slate_counts import count_slates
from dppspark.app.nightly.summary import RunSummary
from dppspark.app.publish.record import publish
from dppspark.app.publish.tables import Table, open_table
from dppspark.app.runtime.progress import Stages
from dppspark.spark.budget.figures import slate_figures
from dppspark.spark.caching import cached
from dppspark.spark.recommender.counts import InputCounts, count_inputs
from dppspark.spark.recommender.events import today
from dppspark.spark.recommender.pool import build_pool
from dppspark.spark.slates.api import slate_rows


def run(spark: SparkSession, config: Config, run_date: date | None) -> RunSummary:
    """Build the slates for one date, pass them through the gates, and publish them."""
    table, stages = open_table(spark, config.require("output"), "slates"), Stages()
    table.check_writable()
    run_date = resolve_run_date(spark, config, run_date, table.dates())
    plan, baseline = load_plan(spark, config, run_date), read_baseline(table, run_date)
    with ExitStack() as scope:
        with stages("read"):
            request = replace(plan.request, rules=build_rules(spark, config, run_date, table))
            inputs = read_inputs(spark, config, run_date, scope)
            table.check_types(user_id=inputs.ids.user, item_id=inputs.ids.item)
            counts = count_inputs(inputs, request.rules.named_tables())
        warnings = check_inputs(counts, baseline, config.gates, run_date, today(spark))
        with stages("fit relevance"):
            pool = build_pool(inputs, request, scope)
            counts.item_notes |= pool.model.left_out if pool.model else {}
        with stages("solve budget"):
            served = pool.serve()
        with stages("choose slates"):
            slates = cached(served.slates, scope)  # so the gates see the rows that are published
            night = _measure(slates, counts, table, config, run_date)
        warnings += check_slates(night, baseline, config.slate_gates)
        decisions = Decisions(solution=served.solution, relevance=pool.fitted)
        summary = RunSummary.of(night, config, plan, decisions, warnings, stages.seconds)
        with stages("publish"):
            rows, size = slate_rows(slates), sum(night.slates.rows.values())
            record = publish(table, rows, run_date, config, summary, size, decisions.attachments)
    return summary.model_copy(update={"record": record, "seconds": stages.seconds})


def _measure(
    slates: DataFrame, inputs: InputCounts, table: Table, config: Config, run_date: date
) -> RecordedNight:
    since = previous_date(table, run_date) if config.freshness.churn else None
    return RecordedNight(
        run_date=run_date,
        k=config.slates.k,
        inputs=inputs,
        slates=count_slates(slates, inputs.users, table.read([since]) if since else None),
        figures=slate_figures(slates),
        churn_since=since,
    )
