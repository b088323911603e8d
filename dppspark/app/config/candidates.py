"""The `[candidates]` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from dppspark.app.config.base import Section
from dppspark.app.config.items import Names
from dppspark.app.config.output import Output
from dppspark.app.config.sources import Source

Component = Literal["long_term", "short_term", "trending", "diversity"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]

# Chosen by measurement; see "Slate quality" in docs/benchmarks.md.
_WEIGHTS = {"long_term": 0.6, "short_term": 0.2, "trending": 0.2, "diversity": 0.0}
_MODEL_WEIGHT = 0.3
MAX_ITEMS = 3_000_000
_RESERVED = ("user_id", "item_id", "fallback")
_FOR_TABLES = {"scores", "format", "options", "names", "where", "columns", "decimal_ids"}
_FOR_GENERATION = {"components", "profiles", "short_term_half_life_days"}


class Users(Source):
    """A table of users who get a slate even if they have no events."""

    roles = ("user",)


class Als(Section):
    """The settings of implicit-feedback ALS.

    Attributes:
        rank: The length of the learned vectors.
        iterations: Passes over the training pairs.
        regularization: The penalty on a vector's squared length, for each of its events.
        alpha: How much more an event counts than the lack of one.
        max_events: Past this many events, ALS is fitted on a hashed sample of users.
        blocks: How many blocks of rows the driver solves at once. Unset, one for each core.
    """

    rank: Annotated[int, Field(ge=2, le=256)] = 16
    iterations: Annotated[int, Field(ge=1, le=100)] = 10
    regularization: PositiveFloat = 0.1
    alpha: PositiveFloat = 10.0
    max_events: PositiveInt = 20_000_000
    blocks: PositiveInt | None = None


class Candidates(Source):
    """Where candidates and scores come from: a table if `path` or `table` is set, else events.

    Attributes:
        scores: The table's score columns. Each is a component.
        components: The components to generate from events.
        profiles: With 2 or more, histories are split into this many tastes, which are added as
            the components `profile_1`, `profile_2` and so on.
        models: Further components by name, each scored by a table of saved Mondrian models.
        per_user: How many candidates each user gets. Unset, 100 or four times k if that is more.
        exclude_seen: Whether items that a user has events for are left out.
        min_value: Events with a lower value count as seen, but not as interest.
        trending_half_life_days: Unset, the one that best predicts the latest events.
        short_term_half_life_days: How fast an event fades, from the user's latest one. Unset,
            the half-life of trending.
        users: Users who get a slate even if they have no events.
        max_items: Past this many items, only the most active are candidates. Unset, more than
            `MAX_ITEMS` is an error.
        max_scanned: The most items that the index scores for one user and component.
        als: How item vectors are learned.
    """

    roles = ()

    scores: Annotated[Names, Field(min_length=1)] = ("score",)
    components: Annotated[tuple[Component, ...], Field(min_length=1)] = (
        "long_term",
        "short_term",
        "trending",
        "diversity",
    )
    profiles: Annotated[int, Field(ge=1, le=8)] = 1
    models: dict[Name, Output] = {}
    per_user: Annotated[int, Field(ge=1, le=20_000)] | None = None
    exclude_seen: bool = True
    min_value: float | None = None
    trending_half_life_days: PositiveFloat | None = None
    short_term_half_life_days: PositiveFloat | None = None
    users: Users | None = None
    max_items: PositiveInt | None = None
    max_scanned: PositiveInt = 16_384
    als: Als = Als()

    def _needs_place(self) -> bool:
        return False

    @property
    def is_table(self) -> bool:
        """Whether candidates are read, and not generated."""
        return bool(self.path or self.table)

    @property
    def component_names(self) -> tuple[str, ...]:
        """The components, in the order that weights refer to."""
        if self.is_table:
            return (*self.scores, *self.models)
        profiles = [f"profile_{n + 1}" for n in range(self.profiles)] if self.profiles > 1 else []
        return (*self.components, *profiles, *self.models)

    @property
    def default_weights(self) -> tuple[float, ...]:
        """One weight per component, for use until there are tuned or configured ones."""
        known = {} if self.is_table else dict(_WEIGHTS)
        if self.profiles > 1:  # the profiles stand in for the whole history
            part = known.pop("long_term") / self.profiles
            known |= {"long_term": 0.0} | {f"profile_{n + 1}": part for n in range(self.profiles)}
        weights = [known.get(name, _MODEL_WEIGHT) for name in self.component_names]
        weights = weights if any(weights) else [1.0] * len(weights)
        return tuple(weight / sum(weights) for weight in weights)

    @model_validator(mode="after")
    def _keys_suit_the_source(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        if self.is_table and (keys := changed & _FOR_GENERATION):
            raise ValueError(f"{min(keys)} applies to generated candidates, but a table is set")
        if not self.is_table and (keys := changed & _FOR_TABLES):
            raise ValueError(f'{min(keys)} applies to a table; set path = "..." or table = "..."')
        return self

    @model_validator(mode="after")
    def _components_are_distinct(self) -> Self:
        taken = set(_RESERVED) | (set() if self.is_table else set(_WEIGHTS) - set(self.components))
        for name in self.component_names:
            if name.casefold() in taken:
                raise ValueError(f"the component name {name!r} is already in use; rename it")
            taken.add(name.casefold())
        return self
