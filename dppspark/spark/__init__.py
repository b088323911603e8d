"""DataFrame in, DataFrame out. The caller supplies the session."""

# Names are imported on first use, so that a worker loads only what it runs.
lazy from dppspark.spark.evaluation.baselines import baselines
lazy from dppspark.spark.evaluation.metrics import evaluate
lazy from dppspark.spark.experiment.api import readout
lazy from dppspark.spark.mondrian.estimators import (
    MondrianFeatures,
    MondrianFeaturesModel,
    MondrianRegressionModel,
    MondrianRegressor,
)
lazy from dppspark.spark.recommender.api import (
    explain,
    generate_candidates,
    item_features,
    recommend,
    similar_items,
)
lazy from dppspark.spark.slates.api import diversify
lazy from dppspark.spark.slates.column import slate_udf
lazy from dppspark.spark.tuning.api import tune

__all__ = [
    "MondrianFeatures",
    "MondrianFeaturesModel",
    "MondrianRegressionModel",
    "MondrianRegressor",
    "baselines",
    "diversify",
    "evaluate",
    "explain",
    "generate_candidates",
    "item_features",
    "readout",
    "recommend",
    "similar_items",
    "slate_udf",
    "tune",
]
