"""The metrics of all slates together: how much of the catalogue is shown, and how evenly.

Both follow from a histogram of how often items are shown, so no item is compared with another.
Their errors come from a jackknife that leaves out one group of users at a time.
"""

from collections import defaultdict

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.spark.sums import FOLDS, fold_of


def exposure_metrics(
    users: DataFrame, methods: int, catalogue: DataFrame | None, catalogue_size: int
) -> dict[str, np.ndarray]:
    """Return (methods, 1 + FOLDS) values: for all users, then without each group in turn."""
    distinct = np.zeros((methods, 1 + FOLDS))
    ginis = np.full((methods, 1 + FOLDS), np.nan)
    histograms = defaultdict(list)
    for method, replicate, times, items in _histograms(users, catalogue).collect():
        histograms[method, replicate].append((times, items))
    for place, bars in histograms.items():
        times, items = np.array(sorted(bars), dtype=np.float64).T
        distinct[place] = items.sum()
        if catalogue_size:
            ginis[place] = gini(times, items, catalogue_size)
    if not catalogue_size:
        return {"distinct_items": distinct}
    return {"distinct_items": distinct, "coverage": distinct / catalogue_size, "gini": ginis}


def gini(times: np.ndarray, items: np.ndarray, size: int) -> float:
    """Return the Gini index of a catalogue in which `items[j]` items were shown `times[j]` times.

    With all n counts c in ascending order, it is sum((2 i - n - 1) c_i) / (n sum(c)).
    """
    mean_rank = size - items.sum() + items.cumsum() - (items - 1) / 2
    shown = times * items
    return float((2 * mean_rank - size - 1) @ shown / (size * shown.sum()))


def _histograms(users: DataFrame, catalogue: DataFrame | None) -> DataFrame:
    """Count the items by method, replicate and the number of slates that they are in."""
    shown = users.select(
        fold_of(F.col("user_id")).alias("fold"), F.posexplode("slates").alias("method", "slate")
    ).select("fold", "method", F.explode(F.array_distinct("slate")).alias("item_id"))
    counts = ", ".join(f"count_if(fold != {fold})" for fold in range(-1, FOLDS))
    items = shown.groupBy("method", "item_id").agg(F.expr(f"array({counts})").alias("counts"))
    if catalogue is not None:
        items = items.join(catalogue, "item_id", "semi")
    replicates = items.select("method", F.posexplode("counts").alias("replicate", "times"))
    return replicates.where("times > 0").groupBy("method", "replicate", "times").count()
