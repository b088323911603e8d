"""The Mondrian kernel as a similarity between items."""

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.mondrian.process import Process
from dppspark.mondrian.table import Schema, check_finite
from dppspark.spark.columns import require_columns
from dppspark.spark.mondrian.inputs import Inputs, as_double
from dppspark.spark.mondrian.transform import as_lists, matrix_udf


def laplace_features(
    items: DataFrame, columns: list[str], lifetime: float = 1.0, n_trees: int = 64, seed: int = 0
) -> Column:
    """Return unit-length sparse features of numeric `columns`, as struct<indices, values>.

    Two items' cosine estimates exp(-lifetime * d). d is the mean over the columns of the absolute
    difference, in units of that column's range from its 5th to its 95th percentile. A null counts
    as the median. Measuring the columns takes one Spark job.
    """
    require_columns(items, columns, "items")
    low, middle, high, least, most = _percentiles(items, columns)
    spreads = np.where(high > low, high - low, most - least) * len(columns)
    factors = np.divide(1, spreads, out=np.zeros(len(columns)), where=spreads > 0)
    process = Process(least * factors, most * factors, lifetime, n_trees, seed)

    def indices(matrix: np.ndarray) -> pd.Series:
        points = np.where(np.isnan(matrix), middle, matrix) * factors
        keys = np.array([leaves.keys[leaves.of_row] for leaves in process.grow(points)]).T
        # Each tree hashes its cells into its own share of the non-negative integers.
        share = (2**31 - 1) // n_trees
        numbers = (keys % np.uint64(share)).astype(np.int64) + share * np.arange(n_trees)
        return pd.Series(pd.arrays.ArrowExtensionArray(as_lists(numbers.astype(np.int32))))

    inputs = Inputs(None, Schema(list(columns), [False] * len(columns)))
    return F.struct(
        matrix_udf(items, inputs, len(columns), indices, "array<int>").alias("indices"),
        F.array_repeat(F.lit(n_trees**-0.5).cast("float"), n_trees).alias("values"),
    )


def _percentiles(items: DataFrame, columns: list[str]) -> np.ndarray:
    """Return (5, columns). They are exact, so that partitioning cannot change the features."""
    levels = [0.05, 0.5, 0.95, 0.0, 1.0]
    known = [F.nanvl(as_double(items, name), F.lit(None)) for name in columns]
    found = items.select(*(F.percentile(column, levels) for column in known)).collect()[0]
    percentiles = np.array([values or [0.0] * len(levels) for values in found]).T
    check_finite(percentiles[::-1], columns)
    return percentiles
