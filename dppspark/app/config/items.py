"""The `[items]` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from dppspark.app.config.base import Section
from dppspark.app.config.sources import Source
from dppspark.errors import did_you_mean


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class MondrianSimilarity(Section):
    """The Mondrian kernel on the numeric columns, each scaled by its 5th to 95th percentile range.

    Attributes:
        trees: The number of random partitions. More give a closer Laplace similarity.
        lifetime: Similarity is `exp(-lifetime * mean absolute difference)`.
    """

    trees: Annotated[int, Field(ge=1, le=1024)] = 64
    lifetime: PositiveFloat = 1.0


class Items(Source):
    """The catalogue, and what makes two items alike. With no feature set, events decide that.

    Attributes:
        embedding: Columns of number arrays or ML vectors.
        tags: Columns of categories: one value, a list, or text split at `separator`.
        separator: What stands between tags in a text column.
        text: Columns of free text, compared by their words, with rare words counting most.
        numeric: Columns of numbers.
        numeric_similarity: Whether numbers are compared by rank or by the Mondrian kernel.
        mondrian: The settings of that kernel.
        learned: Whether vectors learned from events are used beside the features above.
        weights: Each feature's share of the similarity, by column name, or `numeric` or
            `learned`. A feature that is not named has weight 1.
        individuality: The share of an item's features that is its own, so that items with equal
            tags are alike but not copies. Unset, 0.1 with only tags and numbers, and otherwise 0.
        time_format: How `columns.time` is written, as in `[events]`.
    """

    roles = ("item", "title", "time")

    embedding: Names = ()
    tags: Names = ()
    separator: Annotated[str, Field(min_length=1)] = "|"
    text: Names = ()
    numeric: Names = ()
    numeric_similarity: Literal["rank", "mondrian"] = "rank"
    mondrian: MondrianSimilarity = MondrianSimilarity()
    learned: bool = False
    weights: dict[str, PositiveFloat] = {}
    individuality: Annotated[float, Field(ge=0, lt=1)] | None = None
    time_format: str | None = None

    @property
    def feature_columns(self) -> tuple[str, ...]:
        """The columns that features are made from."""
        return (*self.embedding, *self.tags, *self.text, *self.numeric)

    @property
    def uses_learned(self) -> bool:
        """Whether features need vectors learned from events."""
        return self.learned or not self.feature_columns

    @property
    def individual_share(self) -> float:
        """`individuality`, or its default for these features."""
        if self.individuality is not None:
            return self.individuality
        return 0.0 if self.embedding or self.text or self.uses_learned else 0.1

    def cap_column(self, name: str) -> str:
        """Return the column of the described items that a cap on `name` counts by.

        A tags column counts by each tag, not by its whole text.
        """
        tags = {column.casefold(): f"{column}_list" for column in self.tags}
        return tags.get(name.casefold(), name)

    @model_validator(mode="after")
    def _weights_name_features(self) -> Self:
        features = [*self.embedding, *self.tags, *self.text]
        features += ["numeric"] * bool(self.numeric) + ["learned"] * self.uses_learned
        for name in self.weights:
            if name not in features:
                raise ValueError(f"weights: no feature {name!r} {did_you_mean(name, features)}")
        return self

    @model_validator(mode="after")
    def _mondrian_has_numbers(self) -> Self:
        if self.numeric_similarity == "mondrian" and not self.numeric:
            raise ValueError('numeric_similarity is "mondrian", so set numeric = ["column", ...]')
        if "mondrian" in self.model_fields_set and self.numeric_similarity != "mondrian":
            raise ValueError('mondrian is set, so also set numeric_similarity = "mondrian"')
        return self
