"""The `[similar]` section."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from dppspark.app.config.base import Section
from dppspark.app.config.output import Output
from dppspark.relevance.spec import SimilarSpec
from dppspark.slates.settings import Share, settings_for
from dppspark.slates.spec import MAX_K, SlateSpec


class SimilarSection(Section, SimilarSpec):  # type: ignore[misc]
    """The fields of a `SimilarSpec`, the size and `diversity` of its slates, and their table."""

    k: Annotated[int, Field(ge=1, le=MAX_K)] = SlateSpec.k
    diversity: Share | None = None
    output: Output | None = None

    @property
    def spec(self) -> SimilarSpec:
        """The settings that the library takes."""
        return SimilarSpec(**settings_for(SimilarSpec, dict(self)))

    @model_validator(mode="after")
    def _is_a_valid_spec(self) -> Self:
        assert self.spec
        return self
