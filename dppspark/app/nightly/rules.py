"""The rules of one date, from `[rules]`, `[users]` and `[freshness]`."""

import re
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from dppspark.app.config import Config
from dppspark.app.config.rules import RuleTable
from dppspark.app.config.sources import with_run_date
from dppspark.app.io.sources import read_source
from dppspark.app.nightly.freshness import shown_before
from dppspark.app.publish.tables import Table
from dppspark.errors import InputError
from dppspark.spark.slates.rules import Rules

_ONE_DATE = re.compile(r"run_date\W*=\D{0,10}\{run_date\}", re.IGNORECASE)


def build_rules(
    spark: SparkSession, config: Config, run_date: date, published: Table | None = None
) -> Rules:
    """Return the rules for `run_date`. Freshness applies if the `published` slates are given."""
    section, freshness = config.rules, config.freshness
    exclude = {name: _table(spark, s, name, run_date) for name, s in section.sources.items()}
    pins = {"rules.pins": exclude.pop("rules.pins")} if section.pins else {}
    if listed := [(item,) for item in section.exclude_items]:
        exclude["rules.exclude_items"] = _listed(spark, "item_id", listed)
    if placed := [(pin.item, pin.position) for pin in section.pin_items]:
        pins["rules.pin_items"] = _listed(spark, "item_id position", placed)
    dated, users = partial(with_run_date, day=run_date), None
    if config.users:
        users = read_source(spark, config.users, "users", ("user",), day=run_date)
    rules = Rules(
        exclude=exclude,
        eligible=dated(section.eligible) if section.eligible else None,
        pins=pins,
        caps=section.caps,
        repulsion=freshness.repulsion,
        floors=section.floors,
        boosts={dated(condition): factor for condition, factor in section.boosts.items()},
        explore=section.explore,
        new_items=dated(section.new_items),
        users=users,
        max_share=section.max_share,
        max_slates=section.max_slates,
    )
    if published is None:
        return rules
    if freshness.repulsion:
        rules = replace(rules, repel=shown_before(published, run_date, freshness.repulsion_days))
    cooling = shown_before(published, run_date, freshness.cooldown_days)
    return rules.excluding(cooling, "freshness.cooldown_days")


def _table(spark: SparkSession, source: RuleTable, name: str, day: date) -> DataFrame:
    optional = [role for role in source.roles if role != "item"]
    frame = read_source(spark, source, name, ("item",), optional, day=day)
    roles = [column for column in frame.columns if column in ("user_id", "item_id", *optional)]
    others = set(frame.columns) - {*roles, *source.columns.values()}
    # A user column under another name must not turn one user's rule into everybody's.
    if "user_id" not in roles and others and not source.everyone:
        raise InputError(
            f"{name}: none of the columns {', '.join(sorted(others))} is known to be the user. "
            f"Under [{name}], set columns.user, or everyone = true if the rows are for all users."
        )
    if {"rank", "source", "run_date"} <= set(frame.columns) and _ONE_DATE.search(
        source.where or ""
    ):
        _require_published(spark, source, name, day)
    return frame.select(*roles)


def _require_published(spark: SparkSession, slates: RuleTable, name: str, day: date) -> None:
    """Refuse a rule that reads one date of another table of slates, before that date is there."""
    whole_date = slates.model_copy(update={"where": f"run_date = '{day}'"})
    if read_source(spark, whole_date, name, ("item",), day=day).isEmpty():
        raise InputError(
            f"{name}: {slates.place} has no slates for {day}, so this rule would do nothing. "
            "Publish that date there first."
        )


def _listed(spark: SparkSession, columns: str, rows: list[Any]) -> DataFrame:
    """Return the config's own rows as a table of text, which is later matched to the ids' type."""
    texts = [tuple(None if value is None else str(value) for value in row) for row in rows]
    return spark.createDataFrame(texts, ", ".join(f"{name} string" for name in columns.split()))
