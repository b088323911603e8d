"""Blend weights: one list for everyone, or a table from `tune` with a row for each user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.arrays import Array, simplex
from dppspark.errors import InputError, did_you_mean
from dppspark.slates.spec import SlateSpec
from dppspark.spark.arrow import floats, lengths
from dppspark.spark.columns import named, require_columns
from dppspark.spark.ids import match_ids

GivenWeights = Sequence[float] | Mapping[str, float] | DataFrame | None

_OF_THE_RUN = {
    "components": "array<string>",
    "blend": "string",
    "mode": "string",
    "max_loss": "double",
}
_OF_A_ROW = {"weights": "array<double>", "diversity": "double", "top_k_weights": "array<double>"}


@dataclass(frozen=True)
class Weights:
    """The weight of each component, and all else that a table of tuned weights says.

    Attributes:
        components: The components' names, in the order of the weights.
        shared: The weights of a user with none of their own.
        diversity: That user's diversity.
        blend: The blend that the table was tuned for.
        mode: The mode that it was tuned for.
        max_loss: The budget that it was tuned for, if it has no diversity.
        top_k_weights: The weights under which top-k was most precise.
        by_user: `user_id`, `weights` and `diversity` of the users who have their own.
        tuned_on: The date under which the table was published.
    """

    components: tuple[str, ...]
    shared: Array
    diversity: float | None = None
    blend: str | None = None
    mode: str | None = None
    max_loss: float | None = None
    top_k_weights: Array | None = None
    by_user: DataFrame | None = None
    tuned_on: date | None = None

    @classmethod
    def read(
        cls, given: Weights | GivenWeights, scores: Sequence[str], user: str = "user_id"
    ) -> Weights:
        """Return the weights of the components `scores`: listed, by name, tuned, or else equal."""
        names, weights = tuple(scores), given
        if hasattr(given, "sparkSession"):
            weights = cls.of_table(given, names, user)  # type: ignore[arg-type]
        if isinstance(weights, Weights):
            return weights.in_order(names)
        if isinstance(weights, Mapping):
            for name in set(weights) - set(names):
                raise InputError(f"weights: no component {name!r} {did_you_mean(name, names)}.")
            weights = [weights.get(name, 0.0) for name in names]
        if isinstance(weights, list | tuple) and len(weights) != len(names):
            raise InputError(
                f"weights: found {len(weights)} for {len(names)} components. Give one for each of "
                f"{', '.join(names)}."
            )
        return cls(names, simplex(weights, len(names)))  # type: ignore[arg-type]

    @classmethod
    def of_table(
        cls, table: DataFrame, scores: Sequence[str] = (), user: str = "user_id"
    ) -> Weights:
        """Read a table in one Spark job. It is for `scores` unless it names its components."""
        user = user if user in table.columns else "user_id"
        require_columns(table, [user, "weights"], "weights")
        rows = table.select(
            named(user).alias("user_id"),
            *[
                (F.col(name) if name in table.columns else F.lit(None)).cast(kind).alias(name)
                for name, kind in (_OF_THE_RUN | _OF_A_ROW).items()
            ],
        )
        run = _only_run(rows)
        components = tuple(run.components or scores)
        shared, diversity, top_k = run.shared[0] if run.shared else (None, None, None)
        return cls(
            components,
            simplex(shared, len(components)),
            diversity,
            run.blend,
            run["mode"],
            run.max_loss,
            np.array(top_k) if top_k else None,
            rows.select("user_id", "weights", "diversity") if run.users else None,
        )

    def in_order(self, scores: tuple[str, ...]) -> Weights:
        """Return the same weights in the order of `scores`, or refuse those of other components."""
        if scores == self.components:
            return self
        if sorted(scores) != sorted(self.components):
            raise InputError(
                f"weights: tuned for the components {', '.join(self.components)}, and this run has "
                f"{', '.join(scores)}. Tune again."
            )
        order, top_k = [self.components.index(name) for name in scores], self.top_k_weights
        own = F.array(*[F.get("weights", index) for index in order])
        return replace(
            self,
            components=scores,
            shared=self.shared[order],
            top_k_weights=None if top_k is None else top_k[order],
            by_user=None if self.by_user is None else self.by_user.withColumn("weights", own),
        )

    def settle(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return `settings` with the blend and mode that were tuned for, or refuse others."""
        settled = {
            name: value for name, value in settings.items() if name != "blend" or value != "auto"
        }
        for name in ("blend", "mode"):
            if (tuned := getattr(self, name)) and settled.setdefault(name, tuned) != tuned:
                raise InputError(
                    f"weights: tuned for {name} {tuned!r}, not {settled[name]!r}. Tune again."
                )
        if self.diversity is not None:
            settled.setdefault("blend", "kernel")  # as for a diversity that is given
        return {"max_loss": self.max_loss} | settled

    def join(self, users: DataFrame) -> DataFrame:
        """Add each user's own `weights` and `diversity` to their row, where there are any."""
        if self.by_user is None:
            return users
        own = match_ids(self.by_user, "user_id", users.schema["user_id"].dataType, "weights")
        return users.join(own.hint("shuffle_hash"), "user_id", "left")

    def for_workers(self) -> Weights:
        """Return a copy that can be pickled."""
        return replace(self, by_user=None)

    def of(self, users: pa.RecordBatch, settings: SlateSpec) -> tuple[Array, Array]:
        """Return the weights and diversity of each joined row. A diversity in the settings wins."""
        tuned = settings.diversity is None and self.diversity is not None
        weights = np.tile(self.shared, (len(users), 1))
        diversity = np.full(len(users), self.diversity if tuned else settings.resolved_diversity)
        if "weights" not in users.schema.names:
            return weights, diversity
        own = users["weights"].is_valid().to_numpy(zero_copy_only=False)
        bad = own & (lengths(users["weights"]) != len(self.shared))
        if not bad.any():
            weights[own] = floats(users["weights"].flatten(), np.float64).reshape(
                -1, len(self.shared)
            )
            if settings.diversity is None:
                given = floats(users["diversity"], np.float64)
                diversity = np.where(np.isnan(given), diversity, given)
            bad = ~((weights >= 0).all(axis=1) & np.isfinite(weights.sum(axis=1)))
            bad |= ~weights.any(axis=1) | (diversity < 0) | (diversity > 1)
        if bad.any():
            row = users.select(["user_id", "weights", "diversity"]).slice(bad.argmax(), 1)
            raise InputError(
                f"weights: {row.to_pylist()[0]} needs {len(self.shared)} weights, not negative and "
                "not all 0, and a diversity from 0 to 1."
            )
        return weights, diversity


def _only_run(rows: DataFrame) -> Any:
    """Return what a table's rows share, the row for everyone, and how many users have their own."""
    for_all = F.when(F.col("user_id").isNull(), F.struct(*_OF_A_ROW))
    runs = (
        rows.groupBy(*_OF_THE_RUN)
        .agg(
            F.collect_set(for_all).alias("shared"),
            F.count("user_id").alias("rows"),
            F.count_distinct("user_id").alias("users"),
        )
        .collect()
    )
    if len(runs) != 1 or len(runs[0].shared) > 1 or runs[0].rows != runs[0].users:
        raise InputError("weights: expected one tuning run, with at most one row for each user.")
    return runs[0]
