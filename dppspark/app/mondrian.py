"""What the three Mondrian commands share: their settings, input rows and output tables."""

from datetime import UTC, date, datetime
from typing import Any, TypeVar

from pyspark.sql import Column, DataFrame, SparkSession

from dppspark.app.config import Config
from dppspark.app.config.mondrian import Mondrian
from dppspark.app.config.output import Output
from dppspark.app.sources import read_source
from dppspark.app.tables.base import RUN_DATE
from dppspark.errors import InputError
from dppspark.spark.columns import named, require_columns
from dppspark.spark.mondrian.estimators import vacant
from dppspark.spark.mondrian.params import SharedParams, param_names

E = TypeVar("E", bound=SharedParams)


def or_today(run_date: date | None) -> date:
    """Return the run date, which by default is today in UTC."""
    return run_date or datetime.now(UTC).date()


def needed(config: Config, key: str) -> Any:
    """Return the value of a key of `[mondrian]` that this command cannot do without."""
    if (value := getattr(config.require("mondrian"), key)) is None:
        raise InputError(f"This command needs mondrian.{key}. Set it in {config.file}.")
    return value


def place_of(config: Config, key: str) -> Output:
    """Return the table `mondrian.<key>`, which by default lies beside `[output]`."""
    if getattr(config.require("mondrian"), key) is None and config.output:
        return config.output.sibling(key)
    return needed(config, key)


def read_training(spark: SparkSession, config: Config) -> DataFrame:
    """Read the rows to fit."""
    return read_source(spark, needed(config, "data"), "mondrian.data")


def read_new(spark: SparkSession, config: Config) -> DataFrame:
    """Read the rows to predict or featurise."""
    if (source := config.require("mondrian").new_data) is None:
        return read_training(spark, config)
    return read_source(spark, source, "mondrian.new_data")


def configured(estimator: E, section: Mondrian, frame: DataFrame) -> E:
    """Give `estimator` its input columns, and those settings of `section` that it takes."""
    given = param_names(section.model_dump(exclude_none=True))
    taken = {name: value for name, value in given.items() if estimator.hasParam(name)}
    return estimator.setParams(inputCols=_input_names(section, frame), **taken)


def _input_names(section: Mondrian, frame: DataFrame) -> list[str]:
    if section.inputs:
        require_columns(frame, section.inputs, "mondrian.inputs")
        return section.inputs
    others = {name.casefold() for name in [section.label or "", *(section.keep or [])]}
    if names := [name for name in frame.columns if name.casefold() not in others]:
        return names
    raise InputError(
        "mondrian.data has no columns but the label and those kept. Set mondrian.inputs."
    )


def output_rows(section: Mondrian, frame: DataFrame, name: str, values: Column) -> DataFrame:
    """Return the columns to keep, and `values` as `name`."""
    kept = frame.columns if section.keep is None else section.keep
    require_columns(frame, kept, "mondrian.keep")
    for added in (name, RUN_DATE):
        vacant(frame.select(*map(named, kept)), added)
    return frame.select(*map(named, kept), values.alias(name))
