"""Lay the chosen points out as the weights table that `diversify` reads."""

import json
from collections.abc import Sequence

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.spark.tuning.objective import Curve
from dppspark.spark.tuning.points import Points
from dppspark.spark.tuning.shrinkage import Parents


def segment_points(parents: Parents, segments: DataFrame) -> DataFrame:
    """Return `user_id` and `point` for the users whose segment departs from the global answer."""
    choices = parents.choose(parents.rates[1:])
    departing = {
        name: int(parents.options[choice])
        for name, choice in zip(parents.segments, choices, strict=True)
        if choice != 0
    }
    points = F.map_entries(_constant(departing, "map<string, int>"))
    table = segments.sparkSession.range(1).select(F.inline(points)).toDF("segment", "point")
    return segments.join(F.broadcast(table), "segment", "inner").select("user_id", "point")


def global_point(like: DataFrame, point: int) -> DataFrame:
    """Return the one row, with a null `user_id`, that stands for everyone else."""
    user = F.lit(None).cast(like.schema["user_id"].dataType).alias("user_id")
    return like.sparkSession.range(1, numPartitions=1).select(user, F.lit(point).alias("point"))


def weight_rows(
    rows: DataFrame, points: Points, curve: Curve, components: Sequence[str], mode: str
) -> DataFrame:
    """Spell out rows of `user_id`, `point` and `level`.

    The global row also has the weights under which top-k was most precise, for fair baselines.
    """
    top_k = None if curve.top_k is None else curve.points.weights[curve.top_k].tolist()
    diversities = np.where(points.is_budgeted, np.array(None), points.diversity)
    return rows.select(
        "user_id",
        _constant(list(components), "array<string>").alias("components"),
        _at_point(points.weights, "array<double>").alias("weights"),
        _at_point(diversities, "double").alias("diversity"),
        _at_point(points.blend, "string").alias("blend"),
        F.lit(mode).alias("mode"),
        "level",
        F.when(F.isnull("user_id"), _constant(top_k, "array<double>")).alias("top_k_weights"),
    )


def _at_point(values: np.ndarray, kind: str) -> Column:
    return F.get(_constant(values.tolist(), f"array<{kind}>"), "point")


def _constant(value: object, kind: str) -> Column:
    """Return a nested literal, sent to Spark in one piece and not element by element."""
    return F.from_json(F.lit(json.dumps(value)), kind)
