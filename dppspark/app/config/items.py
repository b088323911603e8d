"""The `[items]` section."""

from dppspark.app.config.sources import Source
from dppspark.spark.features.spec import FeatureSpec


class ItemsSection(FeatureSpec, Source):
    """The catalogue, and the `FeatureSpec` that makes two of its items alike.

    Attributes:
        time_format: How `columns.time` is written, as in `[events]`.
        derived: Further columns, each a SQL expression of the table's and the earlier ones.
    """

    roles = ("item", "title", "time")

    time_format: str | None = None
    derived: dict[str, str] = {}
