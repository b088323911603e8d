"""All that the DataFrame functions are told about the slates, sorted and checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from dppspark.arrays import Array
from dppspark.errors import InputError
from dppspark.slates.settings import Share, check_bounds, names_of, one_of, settings_for
from dppspark.slates.spec import SlateSpec
from dppspark.spark.slates.rules import Columns, Rules
from dppspark.spark.slates.users import Candidates, Users, prepare_users
from dppspark.spark.slates.weights import Weights

PROBABILITY = "dppspark.probability"  # metadata of a score column
_COLUMN_SETTINGS = {f"{name}_col": name for name in names_of(Columns)}


@dataclass(frozen=True)
class SlateRequest:
    """What slates are wanted, from which scores, and under which rules.

    Attributes:
        broadcast_bytes: Larger item tables are mapped from files that an executor's workers share.
        holdout: The share of users who get top-k, under the same rules. It adds the column `arm`.
        calibration: Earlier candidates and the hits that followed, from which the scores are made
            probabilities.
    """

    spec: SlateSpec
    weights: Weights
    rules: Rules
    columns: Columns
    broadcast_bytes: int | None = None
    holdout: Share | None = None
    calibration: tuple[DataFrame, DataFrame] | None = None

    def __post_init__(self) -> None:
        check_bounds(self)
        if self.spec.propensities and self.is_limited:
            raise InputError(
                "propensities cannot be known under max_share or max_slates, where a slate depends "
                "on other users' draws. Drop one of the two."
            )

    @classmethod
    def of(cls, **settings: Any) -> SlateRequest:
        """Sort keywords among `SlateSpec`, `Rules`, `Columns` (as `user_col`, ...) and this class.

        `scores` names the components. None stands for a default.
        """
        for name in settings:
            one_of(name, SETTINGS, "setting")
        given = {name: value for name, value in settings.items() if value is not None}
        scores = given.pop("scores", "score")
        if not len(names := [scores] if isinstance(scores, str) else list(scores)):
            raise InputError("scores: name at least one column of the candidates.")
        renamed = {name: given.get(setting) for setting, name in _COLUMN_SETTINGS.items()}
        columns = replace(given.get("columns", Columns()), **settings_for(Columns, renamed))
        rules = replace(given.get("rules", Rules()), **settings_for(Rules, given))
        weights = Weights.read(given.get("weights"), names, columns.user)
        spec = SlateSpec(**settings_for(SlateSpec, weights.settle(given)))
        parts = {"spec": spec, "weights": weights, "rules": rules, "columns": columns}
        return cls(**settings_for(cls, given) | parts)

    @property
    def scores(self) -> tuple[str, ...]:
        """The candidates' score columns, one for each component."""
        return self.weights.components

    @property
    def is_limited(self) -> bool:
        """Whether a rule limits how many slates may hold an item."""
        return self.rules.max_share is not None or self.rules.max_slates is not None

    def marked(self, candidates: Candidates) -> Array:
        """Tell which scores have the metadata of a probability."""
        found = {f.name.casefold() for f in candidates.schema if f.metadata.get(PROBABILITY)}
        return np.array([name.casefold() in found for name in self.scores])

    def is_budgeted(self, candidates: Candidates) -> bool:
        """Tell whether the slates spend a budget. A given `max_loss` replaces a tuned diversity."""
        if self.weights.diversity is not None and self.spec.max_loss is None:
            return False
        declared = self.spec.probabilities or self.calibration is not None
        return self.spec.can_spend(declared or any(self.marked(candidates)))

    def on(self, run_date: date) -> SlateRequest:
        """Return the request of one night, whose random choices are that date's own."""
        seed = self.spec.seed * 10**8 + int(f"{run_date:%Y%m%d}")
        return replace(self, spec=replace(self.spec, seed=seed))

    def prepare(self, candidates: Candidates, items: DataFrame) -> Users:
        """Return the users, with their rules."""
        parts = self.spec, self.scores, self.rules, self.columns, self.broadcast_bytes
        return prepare_users(candidates, items, *parts)


SETTINGS = (
    "scores",
    *names_of(SlateSpec),
    *names_of(Rules),
    *_COLUMN_SETTINGS,
    *(name for name in names_of(SlateRequest) if name != "spec"),
)
"""The keywords of `SlateRequest.of`, and so of every function that makes slates."""


def arguments(of_call: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings among a function's `locals()`, with those in its `**settings`."""
    return {name: of_call[name] for name in SETTINGS if name in of_call} | of_call["settings"]
