"""What a slate should be. The `[slates]` section and every signature are built on this."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from dppspark.errors import InputError
from dppspark.slates.settings import Share, check_bounds, one_of
from dppspark.slates.strategies import STRATEGIES, Strategy

MODES = ("greedy", "sample")
DEFAULT_BLEND = "soft"
DEFAULT_LOSS = 0.05
# For scores that are no probabilities. See "Slate quality" in docs/benchmarks.md.
DEFAULT_DIVERSITY = {"greedy": 0.25, "sample": 0.2}
GENTLE_DIVERSITY = 0.1  # of the strategies that weigh likeness against a sum of scores
MAX_K = 5_000


@dataclass(frozen=True)
class SlateSpec:
    """The settings of a batch of slates.

    Attributes:
        k: Items in a slate.
        blend: The strategy that chooses them, and combines the components. "auto" is "soft", but
            "kernel" for samples or a given diversity.
        mode: "greedy", or "sample" for a random slate.
        diversity: From 0, plain top-k, to 1, which ignores the scores. It replaces `max_loss`.
        seed: With the user's id, all that a random slate depends on.
        window: For long greedy feeds, the length of the runs that are kept varied.
        propensities: Whether to report each sampled item's chance of being in its slate.
        max_candidates: A user keeps at most this many candidates for each component, the best.
        max_loss: The share of top-k's expected precision that is spent on variety. It needs
            probabilities, and given those it is 0.05 unless set.
        across_users: The share of that budget spent on showing users different items. The rest
            buys variety within each slate.
        probabilities: Whether each score is the chance that the user will choose the item.
    """

    k: Annotated[int, Interval(ge=1, le=MAX_K)] = 10
    blend: str = "auto"
    mode: str = "greedy"
    diversity: Share | None = None
    seed: Annotated[int, Interval(ge=-(2**63))] = 0
    window: Annotated[int, Interval(ge=2)] | None = None
    propensities: bool = False
    max_candidates: Annotated[int, Interval(ge=1)] = 2_000
    max_loss: Share | None = None
    across_users: Share = 0.2
    probabilities: bool = False

    def __post_init__(self) -> None:
        check_bounds(self)
        if self.blend == "auto":
            is_free = self.mode == "greedy" and self.diversity is None
            object.__setattr__(self, "blend", DEFAULT_BLEND if is_free else "kernel")
        one_of(self.blend, STRATEGIES, "blend")
        one_of(self.mode, MODES, "mode")
        if self.max_candidates == SlateSpec.max_candidates:  # the default makes room for any k
            object.__setattr__(self, "max_candidates", max(self.max_candidates, self.k))
        if self.max_candidates < self.k:
            raise InputError(f"k is {self.k:,}, so set max_candidates to at least that.")
        if self.window is not None and self.mode != "greedy":
            raise InputError('A window needs mode = "greedy".')
        if self.mode not in self.strategy.modes:
            raise InputError(
                f'blend = "{self.blend}" needs mode = "greedy". To sample, use "kernel".'
            )
        if self.propensities and self.mode != "sample":
            raise InputError('propensities need mode = "sample": a greedy slate is not random.')

    @property
    def strategy(self) -> Strategy:
        """What chooses the slates."""
        return STRATEGIES[self.blend]

    @property
    def top_k(self) -> SlateSpec:
        """The spec of plain top-k, at the same size."""
        return SlateSpec(self.k, diversity=0.0, max_candidates=self.max_candidates)

    @property
    def budget(self) -> float:
        """`max_loss`, or its default."""
        return DEFAULT_LOSS if self.max_loss is None else float(self.max_loss)

    @property
    def resolved_diversity(self) -> float:
        """The diversity, or the default for slates with no budget."""
        if self.diversity is not None:
            return float(self.diversity)
        return GENTLE_DIVERSITY if self.strategy.sums_scores else DEFAULT_DIVERSITY[self.mode]

    def can_spend(self, has_probabilities: bool) -> bool:
        """Tell whether the budget applies. Refuse a `max_loss` that cannot be honoured."""
        if self.diversity is None and self.max_loss is not None and not has_probabilities:
            raise InputError(
                "max_loss needs scores that are probabilities. Declare them so with "
                "`probabilities`, have them calibrated, or set a diversity in its place."
            )
        return self.diversity is None and has_probabilities
