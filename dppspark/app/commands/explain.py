"""`dppspark explain`: replay one user's slate, and say why each item is there."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from typing import Any

from pydantic import BaseModel
from pyspark.sql import SparkSession
from rich.console import Group
from rich.text import Text

from dppspark import __version__
from dppspark.app.config import Config
from dppspark.app.config.experiment import ExperimentSection
from dppspark.app.config.freshness import FreshnessSection
from dppspark.app.config.rules import RulesSection
from dppspark.app.config.slates import SlatesSection
from dppspark.app.inputs import read_pool
from dppspark.app.io.sources.reader import origins
from dppspark.app.nightly.dates import resolve_run_date
from dppspark.app.nightly.decisions import Decisions
from dppspark.app.nightly.plan import Blend, SlatePlan, load_plan, make_plan
from dppspark.app.nightly.replay import Replay
from dppspark.app.publish.record import RunRecord, load_record
from dppspark.app.publish.tables import Table, open_table
from dppspark.app.runtime.progress import Stages
from dppspark.app.runtime.secrets import masked
from dppspark.app.weights import latest_weights
from dppspark.errors import InputError
from dppspark.spark.recommender.explanations import explain_slates, has_id

_RULE_TABLES = ("exclude", "pins")


class Explanation(BaseModel):
    """One user's replayed slate.

    Attributes:
        published: The items that the table has for them, or None if the date is not published.
        changes: What is known to have changed since then.
    """

    run_date: date
    blend: Blend
    replay: Replay
    published: list[str] | None
    changes: list[str]

    @property
    def matches(self) -> bool:
        """Whether the replay is the published slate."""
        return self.published == [pick.item for pick in self.replay.reasons.slate]

    def __rich__(self) -> Group:
        reasons, displaced = self.replay.reasons, self.replay.displaced()
        heading = (
            f"User {reasons.user} on {self.run_date}: "
            f"{len(reasons.slate)} of {reasons.candidates:,} candidates"
            + (", in the holdout, which gets top-k" if reasons.held_out else "")
        )
        return Group(
            Text(heading, "bold"),
            Text(f"Blend: {self.blend.describe()}"),
            self._verdict(),
            self.replay.beside_top_k(),
            self.replay.why(),
            displaced if displaced.row_count else Text("No higher-scored item was displaced."),
        )

    def _verdict(self) -> Text:
        if self.published is None:
            return Text("Nothing is published for this date. This is what a run would choose.")
        if self.matches:
            return Text("The replay equals the published slate.", "green")
        return Text(
            "Warning: the replay differs from the published slate, which has the items "
            f"{', '.join(self.published) or '(none)'}. Changed since then: "
            f"{', '.join(self.changes) or 'the inputs, the weights or earlier dates'}.",
            "yellow",
        )


def run(spark: SparkSession, config: Config, run_date: date | None, user: str) -> Explanation:
    """Replay `user`'s slate as its run was told to make it. The date is by default the latest."""
    table = open_table(spark, config.require("output"), "slates")
    dates = table.dates()
    run_date = resolve_run_date(spark, config, run_date or max(dates, default=None))
    record = load_record(table, run_date)
    config, plan = _as_run(spark, config, run_date, record)
    replays = _replay(table, config, run_date, plan, [user])
    if not replays:
        raise InputError(
            f"No user {user!r} has events or candidates before {run_date}. Give --user as the "
            "slates table has it, or choose another --run-date."
        )
    reasons = replays[0].reasons
    level = None if plan.blend.diversity is None else reasons.diversity
    own = {"weights": reasons.weights, "diversity": level}
    return Explanation(
        run_date=run_date,
        blend=plan.blend.model_copy(update=own),
        replay=replays[0],
        published=_published(table, run_date, user) if run_date in dates else None,
        changes=list(_changes(spark, config, record)) if record else [],
    )


def replay(
    spark: SparkSession, config: Config, run_date: date, users: Sequence[str]
) -> list[Replay]:
    """Replay the slates of a few `users`. An unknown one is left out."""
    table = open_table(spark, config.require("output"), "slates")
    config, plan = _as_run(spark, config, run_date, load_record(table, run_date))
    return _replay(table, config, run_date, plan, users)


def _replay(
    table: Table, config: Config, run_date: date, plan: SlatePlan, users: Sequence[str]
) -> list[Replay]:
    stages, kept = Stages(), Decisions.load(table, run_date) if run_date in table.dates() else None
    with ExitStack() as scope:
        pool = read_pool(
            table, config, run_date, plan, stages, scope, kept.relevance if kept else None
        )
        with stages("replay"):
            solution = kept.solution if kept else pool.serve().solution
            return [Replay(reasons=slate) for slate in explain_slates(pool, users, solution)]


def _as_run(
    spark: SparkSession, config: Config, run_date: date, record: RunRecord | None
) -> tuple[Config, SlatePlan]:
    """Take the run's own settings, and the weights that it used rather than any tuned since.

    Sources stay as configured: the record masks credentials.
    """
    if record is None:
        return config, load_plan(spark, config, run_date)
    recorded = record.config
    tables = {name: getattr(config.rules, name) for name in _RULE_TABLES}
    sections = {
        "slates": SlatesSection(**recorded["slates"]),
        "freshness": FreshnessSection(**recorded["freshness"]),
        "rules": RulesSection(**recorded["rules"] | tables),
        "experiment": ExperimentSection(**recorded.get("experiment", {})),
    }
    config, blend = config.model_copy(update=sections), Blend(**record.summary["blend"])
    if blend.tuned_on:
        return config, make_plan(config, run_date, latest_weights(spark, config, blend.tuned_on))
    if record.version != __version__:  # its default components may have been others
        slates = config.slates.model_copy(update={"weights": blend.weights})
        config = config.model_copy(update={"slates": slates})
    return config, replace(make_plan(config, run_date), blend=blend)


def _published(table: Table, run_date: date, user: str) -> list[str]:
    rows = table.read([run_date]).where(has_id("user_id", [user]))
    return [str(item) for _, item in sorted(rows.select("rank", "item_id").collect())]


def _changes(spark: SparkSession, config: Config, record: RunRecord) -> Iterator[str]:
    now: dict[str, Any] = masked(config.model_dump(mode="json", exclude_none=True))
    if record.version != __version__:  # its defaults may differ too
        yield f"dppspark, from version {record.version}"
    else:
        for section in ("events", "items", "candidates", "users", "rules"):
            if now.get(section) != masked(record.config).get(section):
                yield f"[{section}] in the config"
    for name, origin in masked(origins(spark)).items():
        if origin != masked(record.inputs).get(name, origin):
            yield f"the data of {name}"
