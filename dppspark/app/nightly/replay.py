"""Replay users' slates through the steps of the nightly run, and lay the reasons out."""

from collections.abc import Sequence
from functools import partial

from pydantic import BaseModel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from rich import box
from rich.table import Table
from rich.text import Text

from dppspark.app.nightly.night import Night
from dppspark.app.nightly.reasons import Pick, Reasons, reason_columns
from dppspark.spark.slates.users import prepare_users
from dppspark.spark.slates.weights import Weights

_LOOK_ALIKE = 0.2  # below this cosine, a resemblance explains nothing


class Replay(BaseModel):
    """A user's slate with its reasons, and the title of each item that they mention."""

    reasons: Reasons
    titles: dict[str, str]

    def beside_top_k(self) -> Table:
        """Lay the two lists side by side, marking the items that only the slate has."""
        table, top_k = _table("#", "Top-k", "Slate (+ not in top-k)"), self.reasons.top_k
        for slot in range(max(len(top_k), len(self.reasons.slate))):
            left = [self._title(item) for item in top_k[slot : slot + 1]]
            right = [
                Text(f"  {self._title(pick.item)}")
                if pick.item in top_k
                else Text(f"+ {self._title(pick.item)}", "green")
                for pick in self.reasons.slate[slot : slot + 1]
            ]
            table.add_row(str(slot + 1), Text("".join(left)), *right)
        return table

    def why(self) -> Table:
        """List each item with its scores and its favouring component."""
        names = [name for name, weight in self.reasons.weights.items() if weight]
        table = _table("#", "Id", "Item", "Blended", *names, "Favoured by")
        for rank, pick in enumerate(self.reasons.slate, 1):
            scores = [_number(pick.scores.get(name), ".3g") for name in names]
            cells = [pick.item, self._title(pick.item), _number(pick.score, "+.2f"), *scores]
            table.add_row(str(rank), *map(Text, [*cells, _cause(pick)]))
        return table

    def displaced(self) -> Table:
        """List the higher-scored candidates that each item overtook, and what they resemble."""
        table = _table("#", "Displaced", "Blended", "Look-alike in the slate")
        for rank, pick in enumerate(self.reasons.slate, 1):
            for rival in pick.displaced:
                twin = self._title(self.reasons.slate[rival.like_rank - 1].item)
                like = f"#{rival.like_rank} {twin} (cosine {rival.similarity:.2f})"
                cause = like if rival.similarity >= _LOOK_ALIKE else "none"
                cells = [self._title(rival.item), f"{rival.score:+.2f}", cause]
                table.add_row(str(rank), *map(Text, cells))
            if pick.more_displaced:
                table.add_row(str(rank), Text(f"and {pick.more_displaced:,} more", "dim"))
        return table

    def _title(self, item: str) -> str:
        # A title is the user's text: control characters in it must not steer the terminal.
        return "".join(c if c.isprintable() else " " for c in self.titles.get(item, item))


def replay_slates(night: Night, users: Sequence[str]) -> list[Replay]:
    """Replay the slates of a few `users`. An unknown one is left out."""
    inputs, plan = night.inputs, night.plan
    candidates, items = inputs.candidates.where(has_id("user_id", users)), inputs.items
    with night.stages("replay"):
        weights = Weights.read(plan.weights, plan.components, "user_id")
        explain = partial(
            reason_columns,
            settings=plan.settings,
            weights=weights.for_workers(),
            components=plan.components,
        )
        prepared = prepare_users(candidates, items, plan.settings, plan.components, night.rules)
        schema = T.StructType([T.StructField("reasons", T.StringType())])
        rows = prepared.transform(weights.join).map_batches(explain, schema).collect()
        found = [Reasons.model_validate_json(row.reasons) for row in rows]
        titles = _titles(items, sorted({item for reasons in found for item in reasons.items()}))
    return [
        Replay(reasons=reasons, titles={item: titles[item] for item in sorted(reasons.items())})
        for reasons in sorted(found, key=lambda reasons: reasons.user)
    ]


def has_id(column: str, ids: Sequence[str]) -> Column:
    """Tell whether the id in `column`, whatever its type, is spelt as one of `ids`."""
    return F.col(column).cast("string").isin(list(ids))


def _titles(items: DataFrame, ids: Sequence[str]) -> dict[str, str]:
    found = items.where(has_id("item_id", ids)).select(F.col("item_id").cast("string"), "title")
    return {item: item for item in ids} | dict(found.collect())


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(Text(header), overflow="fold")
    return table


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _cause(pick: Pick) -> str:
    if pick.source in ("pinned", "fallback") or pick.favoured_by is None:
        return pick.source
    return f"{pick.favoured_by} (filled)" if pick.source == "filled" else pick.favoured_by
