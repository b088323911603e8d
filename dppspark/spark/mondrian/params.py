"""The `pyspark.ml` parameters of the Mondrian estimators and their models."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasInputCols,
    HasLabelCol,
    HasMaxIter,
    HasOutputCol,
    HasPredictionCol,
    HasSeed,
    HasTol,
)
from pyspark.sql import DataFrame

from dppspark.errors import InputError, did_you_mean
from dppspark.mondrian.settings import FeatureSettings, Settings
from dppspark.spark.mondrian.fit import SINGLE_TASK_ROWS
from dppspark.spark.mondrian.inputs import Inputs

_RENAMED = {
    "n_trees": "numTrees",
    "max_lifetime": "maxLifetime",
    "sample_rows": "sampleRows",
    "max_cells": "maxCells",
    "max_iter": "maxIter",
    "single_task_rows": "singleTaskRows",
}


def param_names(settings: dict[str, Any]) -> dict[str, Any]:
    """Rename settings from their scikit-learn spelling to their `pyspark.ml` one."""
    return {_RENAMED.get(name, name): value for name, value in settings.items()}


def _param(name: str, doc: str, convert: Callable[[Any], Any]) -> Param:
    """Declare a parameter whose text values, such as "auto", are left for `Settings` to check."""
    return Param(
        Params._dummy(),
        name,
        doc,
        lambda value: value if isinstance(value, str) else convert(value),
    )


class SharedParams(HasFeaturesCol, HasInputCols, HasSeed):
    """The inputs are the plain columns `inputCols` if set, or else the vector `featuresCol`."""

    numTrees = _param("numTrees", "the number of partitions", TypeConverters.toInt)
    lifetime = _param("lifetime", "the inverse width of the kernel", TypeConverters.toFloat)
    scale = _param("scale", "a way to scale inputs, or their factors", TypeConverters.toListFloat)
    sampleRows = _param("sampleRows", "how many rows choose the settings", TypeConverters.toInt)
    maxCells = _param("maxCells", "the most cells, over all trees", TypeConverters.toInt)

    def setParams(self, **params: Any) -> Self:
        """Set any parameters by name."""
        names = [param.name for param in self.params]
        for name in params.keys() - names:
            raise InputError(
                f"{type(self).__name__}: no parameter {name!r} {did_you_mean(name, names)}."
            )
        return self._set(**params)

    def setFeaturesCol(self, value: str) -> Self:
        return self._set(featuresCol=value)

    def setInputCols(self, value: list[str]) -> Self:
        return self._set(inputCols=value)

    def setNumTrees(self, value: int | str) -> Self:
        return self._set(numTrees=value)

    def setLifetime(self, value: float | str) -> Self:
        return self._set(lifetime=value)

    def setSeed(self, value: int) -> Self:
        return self._set(seed=value)

    def _set_defaults(self, settings: FeatureSettings | Settings) -> None:
        self._setDefault(**param_names(asdict(settings)))

    def _values(self, defaults: FeatureSettings | Settings) -> dict[str, Any]:
        return {name: self.getOrDefault(_RENAMED.get(name, name)) for name in asdict(defaults)}

    def _inputs(self, frame: DataFrame) -> Inputs:
        names = self.getInputCols() if self.isSet(self.inputCols) else None
        return Inputs.find(frame, self.getFeaturesCol(), names)


class FeatureParams(SharedParams, HasOutputCol):
    """The parameters of `MondrianFeatures`."""

    def __init__(self) -> None:
        super().__init__()
        self._set_defaults(FeatureSettings())
        self._setDefault(outputCol="mondrian_features")

    def setOutputCol(self, value: str) -> Self:
        return self._set(outputCol=value)

    def _settings(self) -> FeatureSettings:
        return FeatureSettings(**self._values(FeatureSettings()))


class RegressionParams(SharedParams, HasLabelCol, HasPredictionCol, HasTol, HasMaxIter):
    """The parameters of `MondrianRegressor`."""

    ridge = _param("ridge", "the penalty on the squared weights", TypeConverters.toFloat)
    method = _param("method", "kernel or forest", TypeConverters.toString)
    maxLifetime = _param("maxLifetime", "where the sweep ends", TypeConverters.toFloat)
    singleTaskRows: Param[int] = Param(
        Params._dummy(), "singleTaskRows", "the most rows for one task to fit", TypeConverters.toInt
    )

    def __init__(self) -> None:
        super().__init__()
        self._set_defaults(Settings())
        self._setDefault(singleTaskRows=SINGLE_TASK_ROWS)

    def setLabelCol(self, value: str) -> Self:
        return self._set(labelCol=value)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def setRidge(self, value: float | str) -> Self:
        return self._set(ridge=value)

    def _settings(self) -> Settings:
        return Settings(**self._values(Settings()))
