"""DataFrame in, DataFrame out. The caller supplies the session."""

from typing import TYPE_CHECKING

from dppspark.lazy import exporter

if TYPE_CHECKING:
    from dppspark.spark.evaluation.baselines import baselines
    from dppspark.spark.evaluation.metrics import evaluate
    from dppspark.spark.mondrian.estimators import (
        MondrianFeatures,
        MondrianFeaturesModel,
        MondrianRegressionModel,
        MondrianRegressor,
    )
    from dppspark.spark.slates.api import diversify
    from dppspark.spark.slates.column import slate_udf
    from dppspark.spark.tuning.api import tune

__all__ = [
    "MondrianFeatures",
    "MondrianFeaturesModel",
    "MondrianRegressionModel",
    "MondrianRegressor",
    "baselines",
    "diversify",
    "evaluate",
    "slate_udf",
    "tune",
]
__getattr__ = exporter(
    __name__,
    {
        "evaluation.baselines": ["baselines"],
        "evaluation.metrics": ["evaluate"],
        "mondrian.estimators": [
            "MondrianFeatures",
            "MondrianFeaturesModel",
            "MondrianRegressionModel",
            "MondrianRegressor",
        ],
        "slates.api": ["diversify"],
        "slates.column": ["slate_udf"],
        "tuning.api": ["tune"],
    },
)
