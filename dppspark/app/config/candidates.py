"""The `[candidates]` section."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from dppspark.app.config.base import Section
from dppspark.app.config.output import Output
from dppspark.app.config.sources import Source
from dppspark.relevance.spec import PAPER_COMPONENTS, AlsSpec, CandidateSpec
from dppspark.slates.settings import settings_for
from dppspark.spark.features.spec import Names

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]

_RESERVED = ("user_id", "item_id", "fallback")
_FOR_TABLES = {"scores", "format", "options", "names", "where", "columns", "decimal_ids"}
_FOR_GENERATION = {"components", "profiles", "short_term_half_life_days", "horizon_days"}


class UsersSource(Source):
    """A table with a row for each user."""

    roles = ("user",)


class UserTable(UsersSource):
    """`[users]`, whose columns the rules see."""

    defines_columns = True


class AlsSection(Section, AlsSpec):  # type: ignore[misc]
    """The fields of an `AlsSpec`."""


class CandidatesSection(Source, CandidateSpec):  # type: ignore[misc]
    """A table of candidates if `path` or `table` is set, or else the fields of a `CandidateSpec`.

    Attributes:
        scores: The table's score columns. Each is a component.
        scores_are_older: Confirms that an undated table's scores have not seen held-out days.
        models: Further components by name, each scored by a table of saved Mondrian models.
        users: Users who get a slate even if they have no events.
    """

    roles = ()
    defines_columns = True

    scores: Annotated[Names, Field(min_length=1)] = ("score",)
    scores_are_older: bool = False
    models: dict[Name, Output] = {}
    users: UsersSource | None = None
    als: AlsSection = AlsSection()

    def _needs_place(self) -> bool:
        return False

    @property
    def is_table(self) -> bool:
        """Whether candidates are read, and not generated."""
        return bool(self.path or self.table)

    @property
    def spec(self) -> CandidateSpec:
        """The settings of generation, with nothing of where data is."""
        return CandidateSpec(**settings_for(CandidateSpec, dict(self) | {"als": dict(self.als)}))

    @property
    def component_names(self) -> tuple[str, ...]:
        """The components, in the order that weights refer to."""
        return (*(self.scores if self.is_table else self.spec.component_names), *self.models)

    @property
    def default_weights(self) -> tuple[float, ...]:  # type: ignore[override]
        """One weight per component, for use until there are tuned or configured ones."""
        count = len(self.component_names)
        return (1 / count,) * count if self.is_table else self.spec.default_weights(self.models)

    @model_validator(mode="after")
    def _keys_suit_the_source(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        if self.is_table and (keys := changed & _FOR_GENERATION):
            raise ValueError(f"{min(keys)} applies to generated candidates, but a table is set")
        if not self.is_table and (keys := changed & _FOR_TABLES):
            raise ValueError(f'{min(keys)} applies to a table; set path = "..." or table = "..."')
        if self.only_seen and self.exclude_seen and "exclude_seen" in self.model_fields_set:
            raise ValueError("only_seen and exclude_seen are both true; keep one")
        return self

    @model_validator(mode="after")
    def _components_are_distinct(self) -> Self:
        names = self.component_names
        unused = set() if self.is_table else {*PAPER_COMPONENTS} - {*self.spec.component_names}
        taken = {*_RESERVED, *unused}
        for name in names:
            if name.casefold() in taken:
                raise ValueError(f"the component name {name!r} is already in use; rename it")
            taken.add(name.casefold())
        return self
