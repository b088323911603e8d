"""How candidates are generated. `[candidates]` and every signature are built on this."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from annotated_types import Interval

from dppspark.errors import InputError
from dppspark.slates.settings import check_bounds, one_of
lazy from dppspark.relevance.components import COMPONENTS  # slow to import

Days = Annotated[float, Interval(ge=1e-4)]
Count = Annotated[int, Interval(ge=1)]

MAX_ITEMS = 20_000_000
NEW_LIKES = 3  # an item is new, for exploration, until it has this many
LEARNED = "relevance"
PAPER_COMPONENTS = ("long_term", "short_term", "trending", "diversity")
_WEIGHTS = {LEARNED: 1.0, "long_term": 0.6, "short_term": 0.2, "trending": 0.2, "diversity": 0}
_OTHER_WEIGHT = 0.3


@dataclass(frozen=True)
class AlsSpec:
    """The settings of implicit-feedback ALS.

    Attributes:
        rank: The length of the learned vectors.
        iterations: Passes over the training pairs.
        regularization: The penalty on a vector's squared length, for each of its events.
        alpha: How much more an event counts than the lack of one.
        max_events: Past this many likes, ALS iterates on a hashed sample of users.
    """

    rank: Annotated[int, Interval(ge=2, le=256)] = 16
    iterations: Annotated[int, Interval(ge=1, le=100)] = 10
    regularization: Annotated[float, Interval(ge=1e-12)] = 0.1
    alpha: Annotated[float, Interval(ge=1e-12)] = 10.0
    max_events: Count = 20_000_000

    def __post_init__(self) -> None:
        check_bounds(self)


@dataclass(frozen=True)
class CandidateSpec:
    """The settings of candidates that are generated from events.

    Attributes:
        components: The scores to generate. None: the learned ranker's.
        profiles: With 2 or more, histories are split into this many tastes, which are added as
            the components `profile_1`, `profile_2` and so on.
        per_user: How many candidates each user gets. None: enough for k.
        exclude_seen: Whether items that a user has clicked are left out.
        only_seen: Whether only items that a user has liked are offered. It outranks `exclude_seen`.
        min_value: An event with a lower value is a dislike. None: a value of 0 or less is.
        horizon_days: How far ahead the ranker predicts. None: as suits the log.
        trending_half_life_days: That of `trending`. None: the best predictor of the latest events.
        short_term_half_life_days: That of `short_term`. None: that of `trending`.
        max_items: Past this many items, only the most active are candidates. None: more than
            `MAX_ITEMS` is an error.
        max_scanned: The most items that a search of the ALS vectors scores.
        als: How item vectors are learned.
    """

    components: tuple[str, ...] | None = None
    profiles: Annotated[int, Interval(ge=1, le=8)] = 1
    per_user: Annotated[int, Interval(ge=1, le=20_000)] | None = None
    exclude_seen: bool = True
    only_seen: bool = False
    min_value: float | None = None
    horizon_days: Days | None = None
    trending_half_life_days: Days | None = None
    short_term_half_life_days: Days | None = None
    max_items: Count | None = None
    max_scanned: Count = 16_384
    als: AlsSpec = AlsSpec()

    def __post_init__(self) -> None:
        check_bounds(self)
        if isinstance(self.als, Mapping):
            object.__setattr__(self, "als", AlsSpec(**self.als))
        if self.only_seen:
            object.__setattr__(self, "exclude_seen", False)
        if self.components is not None:
            object.__setattr__(self, "components", _checked(self.components))

    @property
    def profile_names(self) -> tuple[str, ...]:
        """The components that each hold one part of a split history."""
        return tuple(f"profile_{n + 1}" for n in range(self.profiles) if self.profiles > 1)

    @property
    def component_names(self) -> tuple[str, ...]:
        """The generated components, in the order that weights refer to."""
        default = PAPER_COMPONENTS if self.profiles > 1 else (LEARNED,)
        return (*(self.components or default), *self.profile_names)

    def count(self, k: int = 10) -> int:
        """Return how many candidates each user gets for a slate of k."""
        return self.per_user or max(150 if LEARNED in self.component_names else 100, 4 * k)

    def for_weights(self, weights: Collection | None, others: Collection[str] = ()) -> Self:
        """Where no components are listed, take those that configured or tuned weights are for.

        Args:
            weights: Weights by name, their names alone, or numbers: four are the paper's.
            others: The names of the components that are not generated.
        """
        if self.components is not None or not weights:
            return self
        own = [name for name in weights if name not in (*others, *self.profile_names)]
        if not any(isinstance(name, str) for name in weights):
            count = len(weights) - len(others) - len(self.profile_names)
            own = list(PAPER_COMPONENTS) if count == len(PAPER_COMPONENTS) else []
        elif own and set(own) <= set(PAPER_COMPONENTS):
            own = list(PAPER_COMPONENTS)
        return replace(self, components=tuple(own)) if own else self

    def default_weights(self, others: Collection[str] = ()) -> tuple[float, ...]:
        """Return a weight for each of `component_names` and then `others`, summing to 1."""
        known = dict(_WEIGHTS)
        if self.profile_names:  # the profiles stand in for the whole history
            known |= dict.fromkeys(self.profile_names, known["long_term"] / self.profiles)
            known["long_term"] = 0
        weights = [known.get(name, _OTHER_WEIGHT) for name in (*self.component_names, *others)]
        weights = weights if any(weights) else [1.0] * len(weights)
        return tuple(weight / sum(weights) for weight in weights)


@dataclass(frozen=True)
class SimilarSpec:
    """What an item's slate holds.

    Attributes:
        kind: "like" for items that could stand in for it, or "goes_with" for those that are
            chosen together with it.
        basket: The column of the events that names a basket or session. None: one user's events
            are a basket until they pause for `session_minutes`.
    """

    kind: Literal["like", "goes_with"] = "like"
    basket: str | None = None
    session_minutes: Annotated[float, Interval(ge=0)] = 30

    def __post_init__(self) -> None:
        check_bounds(self)
        one_of(self.kind, ("like", "goes_with"), "kind")
        if self.basket and self.kind != "goes_with":
            raise InputError('basket needs kind = "goes_with".')


def _checked(components: str | Collection[str]) -> tuple[str, ...]:
    names = (components,) if isinstance(components, str) else tuple(components)
    if not names or len(set(names)) < len(names):
        raise InputError(f"components must name at least one, and each once, not {list(names)}.")
    return tuple(one_of(name, COMPONENTS, "component") for name in names)
