"""Components whose scores come from saved Mondrian models."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame

from dppspark.spark.columns import named
from dppspark.spark.recommender.own_candidates import as_long
lazy from dppspark.spark.mondrian.estimators import MondrianRegressionModel

type Models = Mapping[str, MondrianRegressionModel]


def item_scores(models: Models, items: DataFrame) -> dict[str, Column]:
    """Return the predictions of the models that need only columns of `items`."""
    columns = set(map(str.casefold, items.columns))
    return {
        name: model.prediction(items)
        for name, model in models.items()
        if columns.issuperset(map(str.casefold, model.getInputCols()))
    }


def with_pair_scores(
    candidates: DataFrame, scores: Sequence[str], models: Models, items: DataFrame
) -> DataFrame:
    """Add each model's prediction from the columns of `candidates` and then of `items`."""
    if not models:
        return candidates
    rows = as_long(candidates, scores)
    inputs = {name.casefold() for model in models.values() for name in model.getInputCols()}
    lacking = inputs - set(map(str.casefold, rows.columns))
    borrowed = [named(name) for name in items.columns if name.casefold() in lacking]
    rows = rows.join(items.select("item_id", *borrowed), "item_id", "left")
    predictions = [model.prediction(rows).alias(name) for name, model in models.items()]
    return rows.select("user_id", "item_id", *map(named, scores), *predictions, "fallback")
