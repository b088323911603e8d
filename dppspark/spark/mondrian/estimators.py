"""The `pyspark.ml` estimators and their models."""

from abc import abstractmethod
from typing import Any, Self

import pandas as pd
from pyspark import Broadcast
from pyspark.ml import Estimator, Model
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, IntegerType, StructField
lazy from matplotlib.figure import Figure

from dppspark.errors import InputError
from dppspark.mondrian import model as arrays
from dppspark.mondrian import storage
from dppspark.mondrian.fit import warn_unless_converged
from dppspark.spark.columns import named
from dppspark.spark.mondrian.fit import count_unlabelled, fit_feature_map, fit_regression
from dppspark.spark.mondrian.inputs import InputColumns
from dppspark.spark.mondrian.params import FeatureParams, RegressionParams, SharedParams
from dppspark.spark.mondrian.persistence import ModelReader, ModelWriter
from dppspark.spark.mondrian.transform import prediction_column, with_features


class _Fitted(Model, SharedParams, DefaultParamsReadable, MLWritable):
    """What both models do: hold the array code's result, broadcast it, save it and load it."""

    def __init__(self, fitted: Any = None) -> None:
        super().__init__()
        self.fitted = fitted
        # Copies share this, so `Pipeline` and `CrossValidator` broadcast a model only once.
        self._broadcasts: dict[str, Broadcast] = {}

    def write(self) -> ModelWriter:
        return ModelWriter(self)

    @classmethod
    def read(cls) -> ModelReader:
        return ModelReader(cls)

    def to_bytes(self) -> bytes:
        """Return the model in the format that the scikit-learn regressor's `load` reads."""
        return storage.to_bytes(self.fitted)

    @abstractmethod
    def read_bytes(self, data: bytes, place: str) -> Self:
        """Become the model that `to_bytes` gave. `place` names it in errors."""

    def _prepare(
        self, frame: DataFrame, features: arrays.FeatureMap
    ) -> tuple[InputColumns, Broadcast]:
        inputs = self._inputs(frame).like(features.encoding.schema, frame)
        context = frame.sparkSession.sparkContext
        if context.applicationId not in self._broadcasts:
            self._broadcasts[context.applicationId] = context.broadcast(self.fitted)
        return inputs, self._broadcasts[context.applicationId]


class MondrianFeaturesModel(_Fitted, FeatureParams):
    """Adds `outputCol`, a sparse vector with an entry of 1 / sqrt(numTrees) for each tree."""

    fitted: arrays.FeatureMap

    @property
    def numFeatures(self) -> int:
        """The size of the vectors."""
        return self.fitted.cells.n_columns

    def indices(self, frame: DataFrame, keep: list[str] | None = None) -> DataFrame:
        """Return the columns `keep` (by default all) and `indices`, each row's feature columns."""
        kept = [F.col("*")] if keep is None else list(map(named, keep))
        added = StructField(_unused_name(frame.select(*kept), "indices"), ArrayType(IntegerType()))
        return with_features(frame, kept, *self._prepare(frame, self.fitted), added)

    def read_bytes(self, data: bytes, place: str) -> Self:
        self.fitted, self._broadcasts = storage.features_from_bytes(data, place), {}
        return self

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name = _unused_name(dataset, self.getOutputCol())
        added = StructField(
            name, VectorUDT(), metadata={"ml_attr": {"num_attrs": self.numFeatures}}
        )
        return with_features(dataset, [F.col("*")], *self._prepare(dataset, self.fitted), added)


class MondrianRegressionModel(_Fitted, RegressionParams):
    """Adds `predictionCol`.

    Attributes:
        fitted: The model itself, which also predicts on arrays.
        numUnlabelled: The rows left out for a null or NaN label. None once saved and loaded.
    """

    fitted: arrays.Model
    numUnlabelled: int | None = None

    @property
    def bestLifetime(self) -> float:
        """The lifetime that was chosen, or given."""
        return self.fitted.features.process.lifetime

    @property
    def bestRidge(self) -> float:
        """The ridge value that was chosen, or given."""
        return self.fitted.ridge

    @property
    def converged(self) -> bool:
        """Whether the solver met `tol` within `maxIter` iterations."""
        return self.fitted.converged

    @property
    def curve(self) -> pd.DataFrame:
        """The validation curve: the lifetime, ridge, cells and error of each trial."""
        return self.fitted.curve_frame()

    def plotCurve(self) -> Figure:
        """Return a Matplotlib figure of the validation error against the lifetime."""
        return self.fitted.plot_curve()

    def prediction(self, frame: DataFrame) -> Column:
        """Return each row's prediction, as a column for `frame.select`."""
        return prediction_column(frame, *self._prepare(frame, self.fitted.features))

    def read_bytes(self, data: bytes, place: str) -> Self:
        self.fitted, self._broadcasts = storage.model_from_bytes(data, place), {}
        return self

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name = _unused_name(dataset, self.getPredictionCol())
        return dataset.withColumn(name, self.prediction(dataset))


class MondrianFeatures(Estimator, FeatureParams, DefaultParamsReadable, DefaultParamsWritable):
    """`dppspark.MondrianFeatures` on a DataFrame: the same rows and seed give the same features.

    Takes `featuresCol` or `inputCols`, `outputCol`, `numTrees`, `lifetime`, `scale`, `seed`,
    `sampleRows` and `maxCells`.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> MondrianFeaturesModel:
        fitted = fit_feature_map(dataset, self._inputs(dataset), self._settings())
        return self._copyValues(MondrianFeaturesModel(fitted)._resetUid(self.uid))


class MondrianRegressor(Estimator, RegressionParams, DefaultParamsReadable, DefaultParamsWritable):
    """`dppspark.MondrianRegressor` on a DataFrame. Rows with a null or NaN label are left out.

    Takes `featuresCol` or `inputCols`, `labelCol`, `predictionCol`, `numTrees`, `lifetime`,
    `ridge`, `scale`, `method`, `maxLifetime`, `seed`, `sampleRows`, `maxCells`, `tol`, `maxIter`
    and `singleTaskRows`.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> MondrianRegressionModel:
        fitted = fit_regression(
            dataset,
            self._inputs(dataset),
            self.getLabelCol(),
            self._settings(),
            self.getSingleTaskRows(),
        )
        warn_unless_converged(fitted)
        model = MondrianRegressionModel(fitted)
        model.numUnlabelled = count_unlabelled(dataset, self.getLabelCol())
        return self._copyValues(model._resetUid(self.uid))


def _unused_name(frame: DataFrame, name: str) -> str:
    """Return `name`, unless adding such a column would replace one of `frame`'s."""
    if name.casefold() in (column.casefold() for column in frame.columns):
        raise InputError(
            f"The table already has a column {name!r}. Drop it, or rename one of them."
        )
    return name
