"""Score any slates against what users went on to choose."""

from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from dppspark.errors import InputError, did_you_mean
from dppspark.spark.caching import cached
from dppspark.spark.columns import named, require_columns
from dppspark.spark.evaluation.comparison import Comparison
from dppspark.spark.evaluation.exposure import exposure_metrics
from dppspark.spark.evaluation.item_attributes import ItemAttributes, attribute_columns
from dppspark.spark.evaluation.per_user import ACCURACY, NEEDS, Scorer
from dppspark.spark.evaluation.results import Estimate, Estimates, Evaluation
from dppspark.spark.sums import sum_vectors
from dppspark.spark.values import as_flag, as_number

# Methods that share less than this part of the smaller one's users are arms of an experiment.
_ARMS_OVERLAP = 0.1


def evaluate(
    slates: DataFrame | Mapping[str, DataFrame] | Comparison,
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
    value_col: str | None = "value",
    paired: bool | None = None,
) -> Evaluation:
    """Measure the accuracy and variety of slates, with 95% intervals.

    Every user with a relevant item counts: a missing or short slate is misses, and so is an item
    repeated within a slate. Other users' slates are ignored.

    Args:
        slates: User, item and rank; or one row per user with an array of items. To compare
            several, a dict of them by name, or what `baselines` returns.
        relevant: The users and items that count as hits. If it has `clicked`, only clicks do.
        items: The catalogue, for redundancy, coverage and the Gini index.
        k: How many items of each slate are scored.
        history: Earlier users and items, for novelty.
        baseline: The method that the others are compared with. By default, the first.
        category_col: A column of `items`, single or a list, for category coverage.
        features_col: The vectors in `items`, or None if it has none.
        value_col: The grades in `relevant`, for NDCG, if it has them. A hit's grade is above 0.
        paired: False scores each method on its own users, as for the arms of an experiment. By
            default it is false if some method shares hardly any users with the baseline.
    """
    if k < 1:
        raise InputError(f"k is {k}. It must be at least 1.")
    if not isinstance(slates, Comparison):
        tables = slates if isinstance(slates, Mapping) else {"slates": slates}
        slates = Comparison.of(tables, user_col, item_col, rank_col)
    names = slates.names
    baseline = names[0] if baseline is None else baseline
    if baseline not in names:
        raise InputError(f"baseline: no method {baseline!r} {did_you_mean(baseline, names)}.")

    if value_col == "value" and "value" not in map(str.casefold, relevant.columns):
        value_col = None
    relevant = _pairs(relevant, "relevant", slates, user_col, item_col, value_col)
    if history is not None:
        history = _pairs(history, "history", slates, user_col, item_col)
    if items is not None:
        items = attribute_columns(items, item_col, features_col, category_col)
        items = slates.with_own_id_types(items, "items")
    with ExitStack() as scope:
        users, attributes = (
            cached(_users(slates, relevant, k), scope),
            ItemAttributes(items, history),
        )
        return _measure(users, names, names.index(baseline), k, attributes, paired)


def _measure(
    users: DataFrame,
    names: tuple[str, ...],
    baseline: int,
    k: int,
    attributes: ItemAttributes,
    paired: bool | None,
) -> Evaluation:
    totals = _totals(users, attributes, len(names), baseline)
    _check(totals)
    if paired is None:
        smaller = np.minimum(totals.slates, totals.slates[baseline])
        paired = bool((totals.shared >= _ARMS_OVERLAP * smaller).all())
    scored, shared = attributes.deliver(users, totals)
    per_user = (*ACCURACY, *(metric for metric, need in NEEDS.items() if need in attributes.names))
    earlier_users = getattr(totals, "earlier_users", 0)
    scorer = Scorer(k, len(names), baseline, paired, per_user, earlier_users, shared)
    parts = scored.drop("user_id", "unordered").mapInArrow(scorer, "sums array<double>")
    sums, products = scorer.unpack(sum_vectors(parts)[()])
    if "category_coverage" in per_user:
        sums[:, :, per_user.index("category_coverage")] /= max(totals.categories, 1) ** np.arange(3)

    catalogue = None if attributes.items is None else attributes.items.select("item_id")
    overall = exposure_metrics(users, len(names), catalogue, getattr(totals, "items", 0))
    metrics, counts = _estimates(names, per_user, sums[0], overall), sums[0, :, :, 0]
    if paired:
        changes = {metric: values - values[baseline] for metric, values in overall.items()}
        gains = _estimates(names, per_user, sums[1], changes)
        precision_gains = _paired_precision(names, sums[0, :, 0], products)
    else:
        against = [_unpaired(metrics, per_user, counts, other) for other in range(len(names))]
        gains = against[baseline]
        precision_gains = {
            name: {o: g[name]["precision"] for o, g in zip(names, against, strict=True) if g[name]}
            for name in names
        }
    return Evaluation(
        k=k,
        users=totals.users,
        baseline=names[baseline],
        metrics=metrics,
        gains=gains,
        precision_by_size={
            name: [Estimate.of_mean(*moments) for moments in by_size if moments[0]]
            for name, by_size in zip(names, sums[0, :, len(per_user) :], strict=True)
        },
        paired=paired,
        users_by_method=dict(zip(names, map(int, counts[:, 0]), strict=True)),
        precision_gains=precision_gains,
    )


def _pairs(
    frame: DataFrame, table: str, slates: Comparison, user: str, item: str, value: str | None = None
) -> DataFrame:
    """Return `user_id`, `item_id` and `grade` of the rows that are no skips and no dislikes."""
    require_columns(frame, filter(None, [user, item, value]), table)
    if "clicked" in map(str.casefold, frame.columns):
        frame = frame.where(as_flag(frame, "clicked", table))
    given = F.nanvl(as_number(frame, value, table), F.lit(None)) if value else F.lit(None)
    grade = F.coalesce(given, F.lit(1.0)).alias("grade")
    pairs = frame.select(named(user).alias("user_id"), named(item).alias("item_id"), grade)
    return slates.with_own_id_types(pairs.dropna().where("grade > 0"), table)


def _users(slates: Comparison, relevant: DataFrame, k: int) -> DataFrame:
    """Return each user's slates, and their relevant items from the highest grade down."""
    best = relevant.repartition("user_id").groupBy("user_id", "item_id").agg(F.max("grade"))
    graded = F.struct(F.col("max(grade)").alias("grade"), "item_id")
    truth = best.groupBy("user_id").agg(F.sort_array(F.collect_list(graded), False).alias("truth"))
    return truth.join(slates.frame, "user_id", "left").select(
        "user_id",
        F.col("truth.item_id").alias("relevant"),
        F.col("truth.grade").alias("grades"),
        "unordered",
        slates.slates(k).alias("slates"),
    )


def _totals(users: DataFrame, attributes: ItemAttributes, methods: int, baseline: int) -> Row:
    """Count, in one action, what the checks and the metrics' denominators need."""

    def by_method(condition: str) -> Column:
        counts = (f"count_if(size(slates[{i}]) > 0 AND {condition})" for i in range(methods))
        return F.expr(f"array({', '.join(counts)})")

    unordered = F.when(F.col("unordered").isNotNull(), F.struct("unordered", "user_id"))
    totals = users.agg(
        F.count("*").alias("users"),
        by_method("true").alias("slates"),
        by_method(f"size(slates[{baseline}]) > 0").alias("shared"),
        F.min(unordered).alias("unordered"),
    )
    counts = attributes.counts()
    return (totals if counts is None else totals.crossJoin(counts)).collect()[0]


def _check(totals: Row) -> None:
    if not totals.users:
        raise InputError("relevant: no row has both a user and an item, so nothing can be a hit.")
    if not any(totals.slates):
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


def _estimates(
    names: tuple[str, ...],
    per_user: tuple[str, ...],
    sums: np.ndarray,
    overall: dict[str, np.ndarray],
) -> Estimates:
    """Turn sums and jackknife replicates into estimates, leaving out those with no value."""
    table: Estimates = {name: {} for name in names}
    for method, name in enumerate(names):
        for metric, moments in zip(per_user, sums[method], strict=False):
            if moments[0]:
                table[name][metric] = Estimate.of_mean(*moments)
        for metric, values in overall.items():
            if not np.isnan(value := values[method, 0]):
                table[name][metric] = Estimate.of_jackknife(value, values[method, 1:])
    return table


def _paired_precision(names: tuple[str, ...], sums: np.ndarray, products: np.ndarray) -> Estimates:
    """Compare every two methods, by sum (a - b)^2 = sum a^2 - 2 sum ab + sum b^2."""
    squares = np.diag(products)[:, None] - 2 * products + np.diag(products)
    return {
        name: {
            other: Estimate.of_mean(sums[a, 0], sums[a, 1] - sums[b, 1], squares[a, b])
            for b, other in enumerate(names)
        }
        for a, name in enumerate(names)
    }


def _unpaired(
    metrics: Estimates, per_user: tuple[str, ...], counts: np.ndarray, baseline: int
) -> Estimates:
    """Compare the means over users. Exposure grows with an arm's size, so it is left out."""
    base = list(metrics.values())[baseline]
    return {
        name: {
            metric: own[metric].minus(base[metric], counts[method, at], counts[baseline, at])
            for at, metric in enumerate(per_user)
            if metric in own and metric in base
        }
        for method, (name, own) in enumerate(metrics.items())
    }
