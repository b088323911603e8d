"""`dppspark check`: try the config on the first rows of each source, and on each output."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial

from pydantic import BaseModel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from dppspark.app import mondrian
from dppspark.app.config import Config
from dppspark.app.config.candidates import CandidatesSection
from dppspark.app.config.items import ItemsSection
from dppspark.app.config.sources import EventsSection, Source
from dppspark.app.inputs import load_models, read_candidates, read_earlier_candidates, read_items
from dppspark.app.io.sources import read_events, read_source
from dppspark.app.models import open_models
from dppspark.app.nightly.plan import load_plan
from dppspark.app.nightly.rules import build_rules
from dppspark.app.publish.tables import Table, open_table
from dppspark.app.runtime.failures import user_message
from dppspark.app.weights import weights_table
from dppspark.errors import InputError
from dppspark.spark.columns import require_columns
from dppspark.spark.features.describe import with_labels
from dppspark.spark.features.rows import with_vectors
from dppspark.spark.recommender.events import today
from dppspark.spark.recommender.own_candidates import with_numeric_scores
from dppspark.spark.recommender.pool import by_each_tag
from dppspark.spark.values import as_number

ROWS = 1000

Check = tuple[str, Callable[[], str]]


class CheckSummary(BaseModel):
    """What each check found. A summary exists only when all have passed."""

    checks: dict[str, str]
    result: str = f"No mistakes found. At most {ROWS:,} rows of each source were read."


def run(spark: SparkSession, config: Config, run_date: date | None) -> CheckSummary:
    """Run every check that the config's sections call for, and report all failures together."""
    only_similar = config.similar.output and not config.output
    checker = _Checker(
        spark, config.for_similar if only_similar else config, run_date or today(spark)
    )
    findings = {}
    failures: list[str] = []
    for name, check in checker.checks():
        try:
            findings[name] = check()
        except Exception as error:
            if (message := user_message(error)) is None:
                raise
            if not any(failure.endswith(message) for failure in failures):  # report each once
                is_placed = message.startswith((name, "rules", "users", "events"))
                failures.append(message if is_placed else f"{name}: {message}")
    if len(failures) > 1:
        raise InputError("\n  ".join([f"{config.file} has {len(failures)} problems:", *failures]))
    if failures:
        raise InputError(failures[0])
    return CheckSummary(checks=findings)


@dataclass(frozen=True)
class _Checker:
    spark: SparkSession
    config: Config
    day: date

    def checks(self) -> Iterator[Check]:
        config = self.config
        readers: dict[str, Callable[..., str]] = {
            "events": self._events,
            "items": self._items,
            "candidates": self._candidates,
            "mondrian.data": self._training_rows,
        }
        for name, source in config.sections(Source).items():
            if (source.path or source.table) and not name.startswith("events.also"):
                read = readers.get(name, partial(self._other_source, name))
                yield name, partial(read, source.first_rows(ROWS))
        if similar := config.similar.output:
            yield "similar.output", lambda: _writable(open_table(self.spark, similar, "similar"))
        has_users = config.events or config.candidates
        if (has_users or not (config.mondrian or similar)) and (config.output or not similar):
            yield "output", self._output
            yield "slates", self._plan
        if config.mondrian:
            yield from self._mondrian_outputs()

    def _events(self, events: EventsSection) -> str:
        rows = read_events(self.spark, events, self.day, keep_dropped=True)
        times = rows.agg(*(F.date_format(f("time"), "yyyy-MM-dd") for f in (F.min, F.max)))
        first, last = times.collect()[0]
        return f"{_tried(rows)}; " + (f"times from {first} to {last}" if first else "no times")

    def _items(self, section: ItemsSection) -> str:
        rows = with_vectors(read_items(self.spark, section, self.day), section)
        described = with_labels(rows, section).withColumn("new", F.lit(False))
        by_each_tag(build_rules(self.spark, self.config, self.day), section).check(described)
        return _tried(rows.withColumns({n: as_number(rows, n, "items") for n in section.numeric}))

    def _candidates(self, section: CandidatesSection) -> str:
        return _tried(
            with_numeric_scores(read_candidates(self.spark, section, self.day), section.scores)
        )

    def _training_rows(self, source: Source) -> str:
        section = self.config.require("mondrian")
        rows = read_source(self.spark, source, "mondrian.data", day=self.day)
        wanted = [*filter(None, [section.label]), *(section.inputs or [])]
        require_columns(rows, wanted, "mondrian.data")
        return _tried(rows)

    def _other_source(self, name: str, source: Source) -> str:
        required = ["item"] if name.startswith("rules.") else set(source.roles) - {"rank"}
        return _tried(read_source(self.spark, source, name, sorted(required), day=self.day))

    def _output(self) -> str:
        slates = _writable(open_table(self.spark, self.config.require("output"), "slates"))
        return f"{slates}; weights: {_writable(weights_table(self.spark, self.config))}"

    def _plan(self) -> str:
        read_earlier_candidates(self.spark, self.config, self.day)
        if self.config.candidates:
            load_models(self.spark, self.config.candidates, self.day)
        if not (self.config.candidates and self.config.candidates.is_table):
            self.config.require("events")
        blend = load_plan(self.spark, self.config, self.day).blend
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in blend.weights.items())
        return f"{blend.origin} weights: {weights}"

    def _mondrian_outputs(self) -> Iterator[Check]:
        section = self.config.require("mondrian")
        for key in ("model", "predictions", "features"):
            if getattr(section, key) or self.config.output:
                yield f"mondrian.{key}", partial(self._mondrian_output, key)

    def _mondrian_output(self, key: str) -> str:
        place = mondrian.place_of(self.config, key)
        if key == "model":
            return _writable(open_models(self.spark, place))
        return _writable(open_table(self.spark, place, f"mondrian_{key}"))


def _tried(rows: DataFrame) -> str:
    """Read the rows, since a value that cannot be converted fails only then."""
    count = len(rows.collect())
    ids = [f"{name} is {kind}" for name, kind in rows.dtypes if name in ("user_id", "item_id")]
    return ", ".join([f"{count:,} rows read", *ids])


def _writable(table: Table) -> str:
    table.check_writable()
    dates = table.dates()
    state = f"published through {dates[-1]}" if dates else "new"
    return f"{table.output.place} ({table.output.format}, {state})"
