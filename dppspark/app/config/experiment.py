"""The `[experiment]` section."""

from typing import Annotated

from pydantic import Field

from dppspark.app.config.base import Section


class ExperimentSection(Section):
    """An A/B test of the slates against top-k.

    Attributes:
        holdout: The share of users who get top-k, under the same rules. It adds the column `arm`.
    """

    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
