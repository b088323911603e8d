"""The `[freshness]` section."""

from pydantic import NonNegativeInt, PositiveInt

from dppspark.app.config.base import Section
from dppspark.slates.settings import Share


class FreshnessSection(Section):
    """How a slate responds to the slates published on earlier dates.

    Attributes:
        cooldown_days: An item shown to a user is withheld from them for this many days.
        repulsion: From 0 to 1, how far items like those just shown are held back.
        repulsion_days: How many days back counts as just shown.
        churn: Whether to report the share of items that are new since the previous date.
    """

    cooldown_days: NonNegativeInt = 0
    repulsion: Share = 0.0
    repulsion_days: PositiveInt = 1
    churn: bool = True
