"""Score any slates against what users went on to choose."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from dppspark.errors import InputError, did_you_mean
from dppspark.spark.columns import named, require_columns
from dppspark.spark.evaluation.exposure import exposure_metrics
from dppspark.spark.evaluation.lineup import Lineup
from dppspark.spark.evaluation.per_user import ACCURACY, NEEDS, Scorer
from dppspark.spark.evaluation.results import Estimate, Evaluation, Table
from dppspark.spark.slates.items import cap_values, feature_column
from dppspark.spark.sums import sum_vectors


def evaluate(
    slates: DataFrame | Mapping[str, DataFrame] | Lineup,
    relevant: DataFrame,
    items: DataFrame | None = None,
    k: int = 10,
    *,
    history: DataFrame | None = None,
    baseline: str | None = None,
    category_col: str | None = None,
    user_col: str = "user_id",
    item_col: str = "item_id",
    rank_col: str = "rank",
    features_col: str | None = "features",
) -> Evaluation:
    """Measure the accuracy and variety of slates, with 95% intervals paired by user.

    Every user with a relevant item counts: a missing or short slate is misses, and so is an item
    repeated within a slate. Other users' slates are ignored.

    Args:
        slates: User, item and rank; or one row per user with an array of items. To compare
            several, a dict of them by name, or what `baselines` returns.
        relevant: The users and items that count as hits.
        items: The catalogue, for intra-list diversity, coverage and the Gini index.
        k: How many items of each slate are scored.
        history: Earlier users and items, for novelty.
        baseline: The method that the others are compared with. By default, the first.
        category_col: A column of `items`, single or a list, for category coverage.
        features_col: The vectors in `items`, or None if it has none.
    """
    if k < 1:
        raise InputError(f"k is {k}. It must be at least 1.")
    if not isinstance(slates, Lineup):
        tables = slates if isinstance(slates, Mapping) else {"slates": slates}
        slates = Lineup.of(tables, user_col, item_col, rank_col)
    names = slates.names
    baseline = names[0] if baseline is None else baseline
    if baseline not in names:
        raise InputError(f"baseline: no method {baseline!r} {did_you_mean(baseline, names)}.")

    relevant = _pairs(relevant, "relevant", slates, user_col, item_col)
    if history is not None:
        history = _pairs(history, "history", slates, user_col, item_col)
    if items is not None:
        items = _catalogue(items, item_col, features_col, category_col)
        items = slates.with_own_id_types(items, "items")
    users = _users(slates, relevant, k).persist()
    try:
        return _measure(users, names, names.index(baseline), k, items, history)
    finally:
        users.unpersist()


def _measure(
    users: DataFrame,
    names: tuple[str, ...],
    baseline: int,
    k: int,
    items: DataFrame | None,
    history: DataFrame | None,
) -> Evaluation:
    totals = _totals(users, items, history)
    _check(totals)
    if items is not None or history is not None:
        scored = _with_facts(users, items, history, totals)
        facts = scored.select(F.inline("facts")).columns
    else:
        scored, facts = users, []
    per_user = (*ACCURACY, *(metric for metric, fact in NEEDS.items() if fact in facts))
    scorer = Scorer(k, len(names), baseline, per_user)
    parts = scored.drop("user_id", "unordered").mapInArrow(scorer, "sums array<double>")
    sums = sum_vectors(parts)[()].reshape(scorer.shape)
    if "category_coverage" in per_user:
        sums[:, :, per_user.index("category_coverage")] /= max(totals.categories, 1) ** np.arange(3)

    catalogue = None if items is None else items.select("item_id")
    overall = exposure_metrics(users, len(names), catalogue, getattr(totals, "items", 0))
    gains = {metric: values - values[baseline] for metric, values in overall.items()}
    by_size = sums[0, :, len(per_user) :]
    return Evaluation(
        k=k,
        users=totals.users,
        baseline=names[baseline],
        metrics=_table(names, per_user, sums[0], overall),
        gains=_table(names, per_user, sums[1], gains),
        precision_by_size={
            name: [Estimate.of_mean(*moments) for moments in by_size[method]]
            for method, name in enumerate(names)
        },
    )


def _pairs(frame: DataFrame, table: str, lineup: Lineup, user: str, item: str) -> DataFrame:
    require_columns(frame, [user, item], table)
    pairs = frame.select(named(user).alias("user_id"), named(item).alias("item_id")).dropna()
    return lineup.with_own_id_types(pairs, table)


def _catalogue(
    items: DataFrame, item: str, features: str | None, category: str | None
) -> DataFrame:
    """Return `item_id`, and whichever of `features` and `categories` were asked for."""
    require_columns(items, filter(None, [item, features, category]), "items")
    columns = [named(item).alias("item_id")]
    if features:
        columns.append(feature_column(items, features).alias("features"))
    if category:
        columns.append(cap_values(items, category).alias("categories"))
    return items.select(*columns).where("item_id IS NOT NULL")


def _users(lineup: Lineup, relevant: DataFrame, k: int) -> DataFrame:
    truth = relevant.groupBy("user_id").agg(F.collect_set("item_id").alias("relevant"))
    return truth.join(lineup.frame, "user_id", "left").select(
        "user_id", "relevant", "unordered", lineup.slates(k).alias("slates")
    )


def _totals(users: DataFrame, items: DataFrame | None, history: DataFrame | None) -> Row:
    """Count, in one action, what the checks and the metrics' denominators need."""
    unordered = F.when(F.col("unordered").isNotNull(), F.struct("unordered", "user_id"))
    counts = [
        users.agg(
            F.count("*").alias("users"),
            F.count_if(F.size(F.flatten("slates")) > 0).alias("served"),
            F.min(unordered).alias("unordered"),
        )
    ]
    if items is not None:
        counts.append(items.agg(F.count_distinct("item_id").alias("items")))
        if "categories" in items.columns:
            values = items.select(F.explode("categories").alias("value"))
            counts.append(values.agg(F.count_distinct("value").alias("categories")))
    if history is not None:
        counts.append(history.agg(F.count_distinct("user_id").alias("earlier_users")))
    return reduce(DataFrame.crossJoin, counts).collect()[0]


def _check(totals: Row) -> None:
    if not totals.users:
        raise InputError("relevant: no row has both a user and an item, so nothing can be a hit.")
    if not totals.served:
        raise InputError(
            f"slates: none of the {totals.users:,} users with a relevant item has a slate. "
            "Check that both tables use the same user ids."
        )
    if totals.unordered:
        name, user = totals.unordered
        raise InputError(
            f"{name}: user {user!r} has a rank that is repeated, missing or not a number. "
            "If the table holds several dates or methods, filter it to one."
        )


def _with_facts(
    users: DataFrame, items: DataFrame | None, history: DataFrame | None, totals: Row
) -> DataFrame:
    """Add `facts` about each item in a user's slates, once however many methods show it."""
    shown = users.select("user_id", F.explode_outer(_shown()).alias("item_id"))
    if items is not None:
        shown = shown.join(items, "item_id", "left")
    if history is not None:
        fans = history.groupBy("item_id").agg(F.count_distinct("user_id").alias("fans"))
        share = (F.coalesce("fans", F.lit(0)) + 1) / (totals.earlier_users + 1)
        shown = shown.join(fans, "item_id", "left").withColumn("surprise", -F.log2(share))
    fact = F.struct("item_id", *(name for name in NEEDS.values() if name in shown.columns))
    # Sorted, so that of conflicting rows for one item the same one always comes first.
    facts = shown.groupBy("user_id").agg(F.sort_array(F.collect_list(fact)).alias("facts"))
    return users.join(facts, "user_id", "inner")


def _shown() -> Column:
    return F.array_distinct(F.flatten("slates"))


def _table(
    names: tuple[str, ...],
    per_user: tuple[str, ...],
    sums: np.ndarray,
    overall: dict[str, np.ndarray],
) -> Table:
    """Turn sums and jackknife replicates into estimates, leaving out those with no value."""
    table: Table = {name: {} for name in names}
    for method, name in enumerate(names):
        for metric, moments in zip(per_user, sums[method], strict=False):
            if moments[0]:
                table[name][metric] = Estimate.of_mean(*moments)
        for metric, values in overall.items():
            if not np.isnan(value := values[method, 0]):
                table[name][metric] = Estimate.of_jackknife(value, values[method, 1:])
    return table
