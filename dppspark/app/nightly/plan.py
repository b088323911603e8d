"""The settings and weights of one date, from the config and from tuning."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import BaseModel
from pyspark.sql import SparkSession

from dppspark.app.config import Config
from dppspark.app.weights import configured_weights, latest_weights
from dppspark.slates.settings import settings_for
from dppspark.slates.spec import SlateSpec
from dppspark.spark.slates.request import SlateRequest
from dppspark.spark.slates.weights import Weights


class Blend(BaseModel):
    """How components are blended for a user who has no tuned weights of their own."""

    kind: str
    weights: dict[str, float]
    diversity: float | None
    origin: Literal["default", "config", "tuned"]
    tuned_on: date | None = None

    def describe(self) -> str:
        """Spell the blend in one line."""
        weights = ", ".join(f"{name} {share:.2f}" for name, share in self.weights.items() if share)
        origin = f"weights tuned on {self.tuned_on}" if self.tuned_on else f"{self.origin} weights"
        level = "" if self.diversity is None else f" at diversity {self.diversity:.2g}"
        return f"{self.kind}{level}; {origin}: {weights}"


@dataclass(frozen=True)
class SlatePlan:
    """A night's request, without its rules, and the blend as the summary describes it."""

    request: SlateRequest
    blend: Blend


def load_plan(spark: SparkSession, config: Config, run_date: date) -> SlatePlan:
    """Return the plan under the latest weights that were tuned no later than `run_date`."""
    tuned = latest_weights(spark, config, run_date) if config.slates.use_tuned else None
    return make_plan(config, run_date, tuned)


def make_plan(config: Config, run_date: date, tuned: Weights | None = None) -> SlatePlan:
    """Return the config's plan, with the blend, weights and diversity of `tuned` if it is given."""
    weights = tuned or configured_weights(config)
    settings = settings_for(SlateSpec, dict(config.slates))
    if tuned:
        budget = (
            config.slates.max_loss if config.tuning.max_loss is None else config.tuning.max_loss
        )
        settings |= {"blend": None, "diversity": None}
        settings["max_loss"] = budget if tuned.diversity is None else None
    settings["holdout"] = config.experiment.holdout
    request = SlateRequest.of(**settings, scores=weights.components, weights=weights)
    blend = Blend(
        kind=request.spec.blend,
        weights=dict(zip(weights.components, weights.shared.tolist(), strict=True)),
        diversity=tuned.diversity if tuned else request.spec.diversity,
        origin="tuned" if tuned else "config" if config.slates.weights else "default",
        tuned_on=weights.tuned_on,
    )
    return SlatePlan(request.on(run_date), blend)
