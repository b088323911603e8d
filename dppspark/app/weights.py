"""A config's weights: its own, or those that `tune` published, one version for each date."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

from pyspark.sql import SparkSession

from dppspark.app.config import Config
from dppspark.app.config.candidates import CandidatesSection
from dppspark.app.publish.tables import Table, open_table
from dppspark.errors import InputError
from dppspark.spark.slates.weights import Weights


def configured_weights(config: Config) -> Weights:
    """Return `slates.weights`, or else the components' defaults."""
    given = config.slates.weights
    section = _candidates_for(config, given)
    try:
        return Weights.read(given or section.default_weights, section.component_names)
    except InputError as error:
        raise InputError(f"slates.{error} Correct it under [slates] in {config.file}.") from None


def weights_table(spark: SparkSession, config: Config) -> Table:
    """Open the table that `tuning.output` names, or else the one beside the slates."""
    output = config.tuning.output or config.require("output").sibling("weights")
    return open_table(spark, output, "weights")


def latest_weights(spark: SparkSession, config: Config, run_date: date) -> Weights | None:
    """Return the latest weights that are not dated after `run_date`, if there are any."""
    table = weights_table(spark, config)
    day = max((day for day in table.dates() if day <= run_date), default=None)
    if day is None:
        return None
    try:
        tuned = Weights.of_table(table.read([day]))
        tuned.settle({"mode": config.slates.mode})
        names = _candidates_for(config, tuned.components).component_names
        return replace(tuned.in_order(names), tuned_on=day)
    except InputError as error:
        raise InputError(
            f"{table.output.place}, {day}: {error} To do without them, set "
            "slates.use_tuned = false."
        ) from None


def _candidates_for(config: Config, weights: Collection | None) -> CandidatesSection:
    """Return `[candidates]`. If it lists no components, it gets those that `weights` are for."""
    section = config.candidates or CandidatesSection()
    if section.is_table:
        return section
    try:
        components = section.spec.for_weights(weights, section.models).components
    except InputError:  # they are for no generated components, which the caller reports
        return section
    return section.model_copy(update={"components": components})
