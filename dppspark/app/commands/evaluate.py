"""`dppspark evaluate`: replay an earlier night, and report what its slates gained over top-k."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from pydantic import BaseModel
from pyspark.sql import DataFrame, SparkSession
from rich.console import Group
from rich.table import Table
from rich.text import Text

from dppspark.app.config import Config
from dppspark.app.config.sources import with_run_date
from dppspark.app.feedback import HeldOutPeriod, hold_out
from dppspark.app.io.sources import read_source
from dppspark.app.io.storage import Location
from dppspark.app.nightly.dates import resolve_run_date
from dppspark.app.nightly.plan import make_plan
from dppspark.app.report.gather import gather_findings
from dppspark.app.report.measures import LEADING, METRICS
from dppspark.app.report.page import render
from dppspark.app.report.verdict import verdict
from dppspark.app.runtime.progress import Stages
from dppspark.app.runtime.secrets import masked
from dppspark.app.tuning import tuned_as_of
from dppspark.app.weights import latest_weights, weights_table
from dppspark.errors import InputError
from dppspark.spark.evaluation.baselines import SERVED
from dppspark.spark.evaluation.results import Evaluation
from dppspark.spark.slates.weights import Weights

_PRINTED = (*LEADING, "distinct_items", "ndcg")


class EvaluateSummary(BaseModel):
    """The verdict, every figure behind it, and where the report is."""

    verdict: str
    first_day: date
    last_day: date
    tuned_on: date | None
    slates: str
    note: str
    evaluation: Evaluation
    printed: list[str]
    report: str
    seconds: dict[str, float]

    def __rich__(self) -> Group:
        found = self.evaluation
        names = [name for name in _PRINTED if name in found.metrics[SERVED]]
        table = Table("", *(METRICS[name].label for name in names), box=None)
        for method in self.printed:
            own = found.metrics[method]
            table.add_row(Text(method), *(METRICS[name].text(own.get(name)) for name in names))
        closing = (
            f"{found.users:,} users, {self.first_day} to {self.last_day}. Report: {self.report}"
        )
        judged = Text(f"{self.slates}. {self.note}".strip(), "dim")
        return Group(Text(self.verdict, "bold"), table, judged, Text(closing))


def run(spark: SparkSession, config: Config, run_date: date | None) -> EvaluateSummary:
    """Score the slates of the first held-out day, and their baselines, and write the report."""
    run_date, stages = resolve_run_date(spark, config, run_date), Stages()
    period = HeldOutPeriod.before(run_date, config, config.evaluation)
    file = _report_file(spark, config, run_date)
    tables = dict(_other_slates(spark, config, period.first_day))
    with _weights_before(spark, config, period.first_day, stages) as (tuned, note):
        plan = make_plan(config, period.first_day, tuned)
        with hold_out(spark, config, period, plan, stages) as held, stages("compare"):
            findings = gather_findings(held, config, plan, period, tables)
    if note:
        findings.settings["Weights"] = note
    with stages("report"):
        file.write_text(render(findings))
    return EvaluateSummary(
        verdict=verdict(findings.evaluation, SERVED),
        first_day=period.first_day,
        last_day=period.last_day,
        tuned_on=plan.blend.tuned_on,
        slates=findings.settings["Slates"],
        note=note,
        evaluation=findings.evaluation,
        printed=findings.methods("served", "top-k", "table", "reference"),
        report=masked(str(file.local or file)),
        seconds=stages.seconds,
    )


def _other_slates(
    spark: SparkSession, config: Config, day: date
) -> Iterator[tuple[str, DataFrame]]:
    for name, source in config.evaluation.tables.items():
        key = f"evaluation.tables.{name}"
        yield name, read_source(spark, source, key, ("user", "item"), ("rank",), False, day)


@contextmanager
def _weights_before(
    spark: SparkSession, config: Config, day: date, stages: Stages
) -> Iterator[tuple[Weights | None, str]]:
    """Give weights that have seen no event from `day` on, or None if the slates are not tuned.

    If all the published weights are later, tune again as of `day`, without publishing, and give
    a note that says so.
    """
    if not config.slates.use_tuned or not (dates := weights_table(spark, config).dates()):
        yield None, ""
    elif dates[0] <= day:
        yield latest_weights(spark, config, day), ""
    else:
        note = (
            f"The published weights have seen these days, and would look too good on them. So "
            f"these were tuned again, on the days before {day}, and were not published."
        )
        with tuned_as_of(spark, config, day, stages) as tuned:
            yield replace(Weights.of_table(tuned.weights), tuned_on=day), note


def _report_file(spark: SparkSession, config: Config, run_date: date) -> Location:
    output, path = config.require("output"), config.evaluation.report
    if not path and output.table and spark.conf.get("spark.submit.deployMode", "") == "cluster":
        raise InputError(
            "evaluation: a catalog table has no folder to put the report beside, and this "
            "driver's own files vanish with it. Set report under [evaluation] to a path such as "
            '"s3a://bucket/reports/{run_date}.html".'
        )
    path = path or f"{output.sibling('reports').place}/{{run_date}}.html"
    return Location.of(spark, with_run_date(path, run_date))
