"""`dppspark similar`: publish a varied slate of similar items for every item."""

from contextlib import ExitStack
from datetime import date

from pydantic import Field
from pyspark.sql import SparkSession
from rich.text import Text

from dppspark.app.config import Config
from dppspark.app.inputs import read_inputs
from dppspark.app.nightly.changes import RecordedNight, read_baseline
from dppspark.app.nightly.dates import resolve_run_date
from dppspark.app.nightly.gates import check_inputs, check_slates
from dppspark.app.nightly.rules import build_rules
from dppspark.app.nightly.slate_counts import count_slates
from dppspark.app.publish.record import publish
from dppspark.app.publish.tables import open_table
from dppspark.app.runtime.progress import Stages
from dppspark.app.runtime.secrets import masked
from dppspark.spark.budget.figures import slate_figures
from dppspark.spark.caching import cached
from dppspark.spark.recommender.counts import count_inputs
from dppspark.spark.recommender.events import today
from dppspark.spark.recommender.similar import serve_similar, similar_rows
from dppspark.spark.slates.request import SlateRequest


class SimilarSummary(RecordedNight):
    """What was published. In `slates`, each item counts as a user."""

    kind: str
    output: str
    warnings: list[str] = []
    seconds: dict[str, float]
    record: str | None = Field(default=None, exclude=True)

    def __rich__(self) -> Text:
        counts, what = self.slates, self.kind.replace("_", " ")
        return Text.assemble(
            (
                f'Published {counts.slates:,} "{what}" slates for {self.run_date} to {self.output}',
                "bold green",
            ),
            f"\n  {counts.users:,} items; {sum(counts.no_slate.values()):,} without a slate; ",
            f"{sum(counts.short.values()):,} slates shorter than {self.k}",
            *((f"\nWarning: {warning}", "yellow") for warning in self.warnings),
        )


def run(spark: SparkSession, config: Config, run_date: date | None) -> SimilarSummary:
    """Build each item's slate for one date, pass them through the gates, and publish them."""
    section, stages = config.similar, Stages()
    table = open_table(
        spark, section.output or config.require("output").sibling("similar"), "similar"
    )
    table.check_writable()
    run_date = resolve_run_date(spark, config.for_similar, run_date, table.dates())
    baseline, rules = read_baseline(table, run_date), build_rules(spark, config, run_date)
    request = SlateRequest.of(k=section.k, diversity=section.diversity, rules=rules)
    with ExitStack() as scope:
        with stages("read"):
            inputs = read_inputs(spark, config.for_similar, run_date, scope, needs_events=False)
            table.check_types(anchor_id=inputs.ids.item, item_id=inputs.ids.item)
            read = count_inputs(inputs, {})
        warnings = check_inputs(read, baseline, config.gates, run_date, today(spark))
        with stages("choose slates"):
            slates = cached(serve_similar(inputs, request, section.spec, scope).slates, scope)
            counts, figures = count_slates(slates, read.items), slate_figures(slates)
        summary = SimilarSummary(
            run_date=run_date,
            k=section.k,
            inputs=read,
            slates=counts,
            figures=figures,
            kind=section.kind,
            output=masked(table.output.place),
            seconds=stages.seconds,
        )
        summary.warnings = warnings + check_slates(summary, baseline, config.gates)
        with stages("publish"):
            rows = sum(counts.rows.values())
            summary.record = publish(table, similar_rows(slates), run_date, config, summary, rows)
    return summary
