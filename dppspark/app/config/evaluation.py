"""The `[evaluation]` and `[readout]` sections."""

from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt, field_validator

from dppspark.app.config.base import Section
from dppspark.app.config.sources import Source
from dppspark.app.config.tuning import Feedback, UserShare
from dppspark.slates.settings import names_of, one_of
from dppspark.slates.spec import SlateSpec

BaselineFamily = Literal["mmr", "msd", "components", "blends", "frontier"]


class SlatesTable(Source):
    """Slates from any tool: one row per user and rank, or one per user with an array of items."""

    roles = ("user", "item", "rank")


class EvaluationSection(Section):
    """What `evaluate` compares, on which events, and where its report goes.

    Attributes:
        holdout_days: The days before the run date that are held out. Unset, as in `[tuning]`.
        feedback: As in `[tuning]`, whose value it takes when unset.
        min_value: As in `[tuning]`, whose value it takes when unset.
        user_share: As in `[tuning]`, whose value it takes when unset.
        baselines: What else is built from the same candidates. Top-k, the most popular
            items and random ones are always compared.
        tables: Further slates to compare, by the name they get in the report.
        category: The item column, single or a list, for category coverage. Unset, the tags.
        examples: How many users' slates the report shows.
        report: The HTML file. Unset, `<run date>.html` in a `_reports` folder beside the slates.
    """

    holdout_days: PositiveInt | None = None
    feedback: Feedback | None = None
    min_value: float | None = None
    user_share: UserShare | None = None
    baselines: tuple[BaselineFamily, ...] = ("mmr", "components", "blends", "frontier")
    tables: dict[str, SlatesTable] = {}
    category: str | None = None
    examples: NonNegativeInt = 3
    report: str | None = None


class ReadoutSection(Section):
    """Which published slates `readout` measures, and what else it estimates.

    Attributes:
        nights: The days before the run date whose slates are read.
        days: The most days for which a slate is live. Unset, until the next is published.
        alternatives: By name, keys of `[slates]` whose effect to estimate.
    """

    nights: PositiveInt = 14
    days: PositiveInt | None = None
    alternatives: dict[str, dict[str, Any]] = {}

    @field_validator("alternatives")
    @classmethod
    def _are_slate_settings(cls, alternatives: dict[str, dict]) -> dict[str, dict]:
        valid = [name for name in names_of(SlateSpec) if name not in ("seed", "propensities")]
        for settings in alternatives.values():
            for key in settings:
                one_of(key, valid, "setting")
            SlateSpec(**settings)
        return alternatives
