"""The `[tuning]` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from dppspark.app.config.base import Section
from dppspark.app.config.output import Output
from dppspark.app.config.sources import Source
from dppspark.slates.settings import settings_for
from dppspark.spark.tuning.search import Search

Feedback = Literal["events", "impressions"]
UserShare = Annotated[float, Field(gt=0, le=1)]


class Segments(Source):
    """A table that puts each user in one segment."""

    roles = ("user", "segment")


class TuningSection(Section, Search):  # type: ignore[misc]
    """The fields of a `Search`, and what `tune` learns from.

    Attributes:
        holdout_days: The days before the run date that are held out as feedback.
        windows: How many such periods are used. The latest is searched, and the others validate.
        feedback: `events` chooses from the nightly candidates, and `impressions` from the items
            that each user clicked or skipped.
        min_value: The lowest rating or quantity that makes an event relevant.
        segments: Users' segments, toward whose weights their own are shrunk.
        user_share: The share of users whose feedback is used, chosen by a hash of their ids.
        min_hits: With fewer hits than this in the best slates, nothing is published.
        output: The weights table. Unset, beside the slates with `_weights` added to the name.
    """

    holdout_days: PositiveInt = 7
    windows: Annotated[int, Field(ge=1, le=20)] = 3
    feedback: Feedback = "events"
    min_value: float | None = None
    segments: Segments | None = None
    user_share: UserShare = 1.0
    min_hits: NonNegativeInt = 50
    output: Output | None = None

    @model_validator(mode="after")
    def _is_a_valid_search(self) -> Self:
        Search(**settings_for(Search, dict(self)))
        return self
