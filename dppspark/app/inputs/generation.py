"""Generated candidates that already obey the rules, so that trimming cannot starve a slate."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.app.inputs.ids import IdTypes
from dppspark.app.inputs.reading import Sources
from dppspark.errors import InputError
from dppspark.spark.arrow import collect_arrow
from dppspark.spark.candidates.inventory import Inventory, Stocking, build_inventory, offered_items
from dppspark.spark.candidates.keys import find_keys
from dppspark.spark.columns import require_columns
from dppspark.spark.slates.rules import Columns, Rules


@dataclass(frozen=True)
class GenerationRules:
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


def load_inventory(
    sources: Sources,
    items: DataFrame,
    rules: GenerationRules,
    scores: Mapping[str, Column],
    personal: bool,
) -> Inventory:
    """Bring the described `items` to the driver and index them. Only `personal` scores need ALS."""
    log, caps = sources.log, rules.rules.caps or {}
    assert log is not None
    offered = offered_items(rules.allowed(items), caps, scores)
    if log.limit.cuts(offered, sources.items.size if sources.items else log.tally.rows, "to offer"):
        ranked = log.trend.most_active(offered.join(log.items, "key", "left"), log.limit.most)
        offered = ranked.select(offered.columns)
    learned = log.learned if personal else None
    with log.stages("index items"):
        table = collect_arrow(offered)
        if not len(find_keys(table["key"].to_numpy(), log.activity.keys)[1]):
            _require_shared_ids(log.events, items)
        if not len(table):
            raise InputError(
                "rules: no item may be shown. Check eligible and exclude under [rules]."
            )
        spread = 2 * sources.config.slates.k  # leaves room for pins, which use up caps of their own
        stocking = Stocking(list(scores), list(caps.values()), spread, log.settings.max_scanned)
        return build_inventory(table, log.activity, log.trend, learned, stocking)


def _require_shared_ids(events: DataFrame, items: DataFrame) -> None:
    if events.join(items, "item_id", "semi").isEmpty():
        logged, listed = (frame.agg(F.min("item_id")).collect()[0][0] for frame in (events, items))
        raise InputError(
            f"items: no item of the events is in the item table. The events have ids such as "
            f"{logged!r}, and the table {listed!r}. Check columns.item under [events] and [items]."
        )
