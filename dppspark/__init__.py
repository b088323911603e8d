"""Relevant, varied slates from determinantal point processes, and Mondrian kernel regression."""

# Names are imported on first use, so that a worker loads only what it runs.
lazy from dppspark.dpp.blends import Eigenmixture, KernelMixture, Mixture
lazy from dppspark.dpp.process import DPP
lazy from dppspark.errors import InputError
lazy from dppspark.mondrian.estimators import MondrianFeatures, MondrianRegressor
lazy from dppspark.slates.selection import select
lazy from dppspark.tuning.weights import expected_precision, tune_weights

__version__ = "0.3.0"
__all__ = [
    "DPP",
    "Eigenmixture",
    "InputError",
    "KernelMixture",
    "Mixture",
    "MondrianFeatures",
    "MondrianRegressor",
    "expected_precision",
    "select",
    "tune_weights",
]
