"""The closing summary of a nightly run."""

from collections.abc import Iterator
from typing import Self

from pydantic import Field
from rich.console import Group
from rich.table import Table
from rich.text import Text

from dppspark.app.config import Config
from dppspark.app.nightly.changes import RecordedNight
from dppspark.app.nightly.decisions import Decisions
from dppspark.app.nightly.plan import Blend, SlatePlan
from dppspark.app.nightly.slate_counts import SlateCounts, by_reason
from dppspark.app.runtime.secrets import masked
from dppspark.spark.budget.figures import SlateFigures


class RunSummary(RecordedNight):
    """What a run published, and from what.

    Attributes:
        seed: The config's seed with the run date folded in, as `diversify` would take it.
        ranker, budget: What was learned, and what was solved across users, in a line each.
        seconds: The time of each stage.
        record: Where this summary is kept.
    """

    output: str
    mode: str
    seed: int
    blend: Blend
    ranker: str = ""
    budget: str = ""
    warnings: list[str]
    seconds: dict[str, float]
    record: str | None = Field(default=None, exclude=True)

    @classmethod
    def of(
        cls,
        night: RecordedNight,
        config: Config,
        plan: SlatePlan,
        decisions: Decisions,
        warnings: list[str],
        seconds: dict[str, float],
    ) -> Self:
        """Summarise a night that has passed its gates with some `warnings`."""
        return cls(
            **dict(night),
            output=masked(config.require("output").place),
            mode=plan.request.spec.mode,
            seed=plan.request.spec.seed,
            blend=plan.blend,
            warnings=[*warnings, *_warnings(config, plan.blend, night.slates)],
            ranker=decisions.describe_ranker(),
            budget=decisions.solution.describe(),
            seconds=seconds,
        )

    def __rich__(self) -> Group:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold")
        table.add_column(overflow="fold")
        for label, *parts in self._lines():
            if text := "; ".join(filter(None, parts)):
                table.add_row(f"  {label}", Text(text))
        headline = f"Published {self.slates.slates:,} slates for {self.run_date} to {self.output}"
        warnings = [Text(f"Warning: {warning}", "yellow") for warning in self.warnings]
        return Group(Text(headline, "bold green"), table, *warnings)

    def _lines(self) -> Iterator[tuple[str, ...]]:
        inputs, slates, rows = self.inputs, self.slates, sum(self.slates.rows.values())
        yield "users", f"{slates.users:,} known", _some(slates.no_slate, "without a slate")
        yield (
            "slates",
            f"k = {self.k}, {self.mode}",
            f"{slates.fallback / slates.slates:.1%} fallback",
            _some(slates.short, "short") or "none short",
            f"{slates.holdout:,} in the holdout" if slates.holdout else "",
        )
        shares = ", ".join(f"{count / rows:.1%} {source}" for source, count in slates.rows.items())
        yield "rows", f"{rows:,} ({shares})"
        yield "blend", self.blend.describe()
        yield "ranker", self.ranker
        yield "budget", self.budget
        yield from _figure_lines(self.figures) if self.figures else ()
        if inputs.event_rows:
            until = f" up to {inputs.latest_event:%Y-%m-%d}" if inputs.latest_event else ""
            yield (
                "events",
                f"{inputs.event_rows:,}{until}",
                _some(inputs.dropped_events, "dropped"),
                f"{inputs.later_events:,} later ones not used" if inputs.later_events else "",
            )
        yield "items", f"{inputs.items:,}", *(f"{n:,} {x}" for x, n in inputs.item_notes.items())
        yield (
            "candidates",
            f"{slates.candidates:,}",
            _some(slates.dropped_candidates, "dropped"),
            _some(slates.withheld_candidates, "withheld"),
        )
        for name, counts in inputs.rules.items():
            yield name, f"{counts.read:,} rows read, {counts.applied:,} applied"
        yield (
            "gave way",
            by_reason(slates.unmet | ({"pins": n} if (n := slates.dropped_pins) else {})),
        )
        if slates.churn is not None:
            yield "churn", f"{slates.churn:.1%} of items are new since {self.churn_since}"
        stages = ", ".join(f"{stage} {took:.1f}" for stage, took in self.seconds.items())
        yield "seconds", f"{sum(self.seconds.values()):.1f} ({stages})"
        yield "record", masked(self.record or "")


def _figure_lines(figures: SlateFigures) -> Iterator[tuple[str, ...]]:
    ours, top_k = figures.expected_precision, figures.top_k_precision
    if ours is not None and top_k:
        yield "precision", f"{ours:.4f} expected, {ours / top_k:.1%} of top-k's {top_k:.4f}"
    yield (
        "variety",
        f"redundancy {figures.redundancy:.3f}",
        f"{figures.distinct_items:,} distinct items, in effect {figures.effective_items:,.0f}",
        f"the commonest is in {figures.commonest_share:.1%} of slates",
    )


def _some(counts: dict[str, int], what: str) -> str:
    return f"{sum(counts.values()):,} {what} ({by_reason(counts)})" if counts else ""


def _warnings(config: Config, blend: Blend, slates: SlateCounts) -> Iterator[str]:
    section = config.slates
    if blend.tuned_on and (section.weights or section.diversity is not None):
        yield (
            "Tuning overrides slates.weights and slates.diversity. To use those, set "
            "slates.use_tuned = false."
        )
    if places := slates.unmet.get("floors"):
        yield f"{places:,} places under floors were not met: no item fitted the other rules."
    if slates.dropped_pins:
        yield (
            f"{slates.dropped_pins:,} pins were not shown: the item is unknown, excluded or "
            "ineligible, or a cap or k left no room."
        )
