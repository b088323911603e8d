"""What `readout` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date

import pandas as pd
from scipy.stats import binomtest

from dppspark.spark.evaluation.results import Estimates, as_rows
from dppspark.spark.experiment.moments import Moments
from dppspark.spark.experiment.off_policy import OffPolicy

HOLDOUT = "holdout"
RATIOS = {
    "precision": ("hits", "places"),
    "hit_rate": ("slates_hit", "slates"),
    "active_rate": ("slates_active", "slates"),
    "likes": ("likes", "slates"),
    "value": ("value", "slates"),
}
_SPLIT_ALARM = 0.001  # strict, since the split is checked on every readout


@dataclass(frozen=True)
class SplitCheck:
    """The holdout's share of users against the share that was asked for, by a binomial test."""

    expected: float
    observed: float
    p_value: float

    @classmethod
    def of(cls, held: int, users: int, expected: float) -> SplitCheck:
        return cls(expected, held / users, float(binomtest(held, users, expected).pvalue))

    @property
    def passed(self) -> bool:
        return self.p_value >= _SPLIT_ALARM


@dataclass(frozen=True)
class Readout:
    """How published slates did.

    Attributes:
        dates: The run dates that were read.
        users: How many users each arm has, whether or not they did anything.
        metrics: `metrics[arm][metric]`.
        gains: The same for each other arm, less the holdout's value, with unpaired intervals.
        switched: Users who were in several arms, and are left out.
        split: The check of the holdout's share, if that was given.
        alternatives: What each other setting would have earned.
    """

    dates: list[date]
    users: dict[str, int]
    metrics: Estimates
    gains: Estimates
    switched: int
    split: SplitCheck | None
    alternatives: dict[str, OffPolicy] = field(default_factory=dict)

    @classmethod
    def of(
        cls, dates: list[date], groups: Mapping[str | None, Moments], holdout: float | None
    ) -> Readout:
        """Compare the arms. The group None has the users who switched."""
        arms = {arm: groups[arm] for arm in sorted(arm for arm in groups if arm is not None)}
        users = {arm: own.users for arm, own in arms.items()}
        metrics = {arm: {m: own.ratio(r) for m, r in RATIOS.items()} for arm, own in arms.items()}
        gains = {
            arm: {m: own[m].minus(metrics[HOLDOUT][m], users[arm], users[HOLDOUT]) for m in RATIOS}
            for arm, own in metrics.items()
            if HOLDOUT in arms and arm != HOLDOUT
        }
        held, total = users.get(HOLDOUT, 0), sum(users.values())
        split = SplitCheck.of(held, total, holdout) if holdout and total else None
        return cls(dates, users, metrics, gains, groups[None].users if None in groups else 0, split)

    @property
    def warnings(self) -> list[str]:
        """Reasons to distrust the figures."""
        return list(self._warnings())

    def _warnings(self) -> Iterator[str]:
        if (split := self.split) and not split.passed:
            yield (
                f"The holdout has {split.observed:.1%} of the users, not {split.expected:.1%} "
                f"(p = {split.p_value:.1g}). Users were lost from one arm, or the share changed, "
                "so the arms cannot be compared."
            )
        if self.switched:
            yield (
                f"{self.switched:,} users were in more than one arm, and are left out. Read the "
                "dates before and after a change of the holdout separately."
            )
        for name, found in self.alternatives.items():
            if found.doubt:
                yield f"The data cannot tell what {name} would have earned: {found.doubt}."

    def to_pandas(self) -> pd.DataFrame:
        """Return one row per arm and metric: its value, its gain and their intervals."""
        return as_rows(self.metrics, self.gains, "arm")

    def __str__(self) -> str:
        lines = [
            ", ".join(f"{arm}: {count:,} users" for arm, count in self.users.items()),
            self.to_pandas().to_string(index=False, float_format="{:.4f}".format, na_rep=""),
        ]
        for name, found in self.alternatives.items():
            if not found.doubt:
                own = found.precision
                lines.append(f"{name}: precision {own.value:.4f} ({own.low:.4f} to {own.high:.4f})")
        return "\n".join([*lines, *self.warnings])
