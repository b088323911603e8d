"""`dppspark demo`: the real jobs, on a generated news site."""

import shlex
from datetime import date
from pathlib import Path

from pydantic import BaseModel
from pyspark.sql import SparkSession
from rich.console import Group, RenderableType
from rich.text import Text

from dppspark.app.commands import evaluate
from dppspark.app.commands.slates import publish_slates
from dppspark.app.config import Config
from dppspark.app.config.load import load_config
from dppspark.app.demo.site import RUN_DATE, create_site
from dppspark.app.nightly.night import open_night
from dppspark.app.nightly.plan import load_plan
from dppspark.app.nightly.replay import Replay, replay_slates, user_frame
from dppspark.app.nightly.summary import RunSummary
from dppspark.app.tables import open_table

_READERS_SHOWN = (1, 2, 3)


class DemoSummary(BaseModel):
    """The nightly run, a few of its slates, and where the config and the report are."""

    config: str
    run: RunSummary
    examples: list[Replay]
    report: str

    def __rich__(self) -> Group:
        parts: list[RenderableType] = [
            Text("\nA generated news site: its headlines, readers and clicks are made up.\n", "dim")
        ]
        for example in self.examples:
            parts += [Text(f"Reader {example.reasons.user}", "bold"), example.beside_top_k()]
        config = shlex.quote(self.config)
        closing = (
            f"\nWhat the slates gain over top-k: {self.report}\nTry next:\n"
            f"  dppspark explain --config {config} --user 1\n"
            f"  dppspark tune --config {config}"
        )
        return Group(*parts, self.run, Text(closing))


def demo_config(folder: Path) -> Config:
    """Generate the site in `folder`, and return its config."""
    return load_config(str(create_site(folder)))


def run(spark: SparkSession, config: Config, run_date: date | None) -> DemoSummary:
    """Publish slates, replay a few beside top-k, and write the evaluation report."""
    run_date = run_date or RUN_DATE
    table = open_table(spark, config.require("output"), "slates")
    with open_night(table, config, run_date, load_plan(spark, config, run_date)) as night:
        summary = publish_slates(night)
        examples = replay_slates(night, user_frame(spark, _READERS_SHOWN))
    report = evaluate.run(spark, config, run_date).report
    return DemoSummary(config=config.file, run=summary, examples=examples, report=report)
