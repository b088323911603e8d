"""Generated candidates that already obey the rules, so that trimming cannot starve a slate."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.app.inputs.ids import IdTypes
from dppspark.app.inputs.log import Log
from dppspark.errors import InputError
from dppspark.spark.candidates.catalogue import (
    Catalogue,
    build_catalogue,
    collect_items,
    offered_items,
)
from dppspark.spark.candidates.interactions import item_key
from dppspark.spark.columns import require_columns
from dppspark.spark.slates.rules import Columns, Rules


@dataclass(frozen=True)
class Limits:
    """The hard rules that generation applies."""

    rules: Rules
    ids: IdTypes

    def allowed(self, items: DataFrame) -> DataFrame:
        """Return the `items` that some user may be shown."""
        require_columns(items, self.rules.caps or {}, "items")
        items = items.where(F.col("features").isNotNull())
        if self.rules.eligible is not None:
            items = items.where(self.rules.eligible)
        for banned in self._exclusions(["item_id"]):
            items = items.join(banned, "item_id", "anti")
        return items

    @property
    def exclude(self) -> DataFrame | None:
        """user_id and item_id of the exclusions that apply to one user each."""
        tables = self._exclusions(["user_id", "item_id"])
        return reduce(lambda left, right: left.union(right), tables) if tables else None

    def _exclusions(self, columns: list[str]) -> list[DataFrame]:
        tables = self.rules.tables("exclude", Columns(), for_everyone="user_id" not in columns)
        return [self.ids.match(table.select(*columns), "exclude") for table in tables]


def load_catalogue(
    log: Log,
    items: DataFrame,
    size: int,
    limits: Limits,
    scores: Mapping[str, Column],
    personal: bool,
    k: int,
) -> Catalogue:
    """Bring the `size` items to the driver and index them. Only a `personal` one needs ALS."""
    activity = log.learned if personal else log.activity
    caps = limits.rules.caps or {}
    with log.stages("index items"):
        offered = offered_items(limits.allowed(items), caps, scores)
        if (stride := -(-size // log.settings.max_items)) > 1:
            offered = _active_or_sampled(offered, log.activity, stride)
        table = collect_items(activity, offered)
        if not pc.any(pc.and_(table["users"].is_valid(), table["scores"].is_valid())).as_py():
            _require_shared_ids(log.activity, items)
        # Twice k leaves room for pins, which use up caps of their own.
        return build_catalogue(
            table, log.trend, list(scores), list(caps.values()), 2 * k, log.settings.max_scanned
        )


def _require_shared_ids(activity: DataFrame, items: DataFrame) -> None:
    if activity.join(items, "item_id", "semi").isEmpty():
        logged, listed = (
            frame.agg(F.min("item_id")).collect()[0][0] for frame in (activity, items)
        )
        raise InputError(
            f"items: no item of the events is in the item table. The events have ids such as "
            f"{logged!r}, and the table {listed!r}. Check columns.item under [events] and [items]."
        )


def _active_or_sampled(offered: DataFrame, activity: DataFrame, stride: int) -> DataFrame:
    marked = offered.join(activity.select("item_id", "number"), "item_id", "left")
    sampled = F.pmod(item_key(), F.lit(stride)) == 0
    return marked.where(F.col("number").isNotNull() | sampled).drop("number")
