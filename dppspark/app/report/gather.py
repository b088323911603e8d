"""Build the slates and their baselines on held-out days, and collect what the report shows."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import timedelta
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.app.config import Config
from dppspark.app.config.candidates import CandidatesSection
from dppspark.app.feedback import HeldOutNight, HeldOutPeriod
from dppspark.app.nightly.plan import SlatePlan
from dppspark.app.report.examples import example_slates
from dppspark.app.report.findings import Findings
from dppspark.spark.caching import cached
from dppspark.spark.columns import type_of
from dppspark.spark.evaluation.baselines import compare
from dppspark.spark.evaluation.metrics import evaluate
from dppspark.spark.evaluation.references import catalogue_references, pool_references, popularity
from dppspark.spark.ids import match_ids
from dppspark.spark.relevance.histories import is_like
from dppspark.spark.slates.item_rules import cap_values
from dppspark.spark.slates.rules import holds
from dppspark.spark.slates.weights import Weights

_CANDIDATES = {
    "events": "Those of the nightly run, the same for every method.",
    "impressions": "The items that each user clicked or skipped on the held-out days.",
}


def gather_findings(
    held: HeldOutNight,
    config: Config,
    plan: SlatePlan,
    period: HeldOutPeriod,
    tables: Mapping[str, DataFrame],
) -> Findings:
    """Compare the night's slates with the configured baselines, and with other tools' `tables`."""
    section, items, request = config.evaluation, held.items, held.request
    category, likes = _category(config, items), held.history.where(is_like(period.min_value))
    # A hit's value is its grade, and `min_value` may have let in some that are not above 0.
    graded = held.clicks.withColumn("value", F.greatest("value", F.lit(1e-9)))
    with ExitStack() as scope:
        relevant = cached(graded.join(held.users, "user_id", "semi"), scope)
        methods, slates = compare(held.candidates, items, request, section.baselines, held.sample)
        cached(slates.frame, scope)
        references = _references(held, config, period, relevant, likes, scope)
        others = [*tables.items(), *references.items()]
        everything = reduce(lambda so_far, table: so_far.adding(*table), others, slates)
        evaluation = evaluate(
            everything,
            relevant,
            items,
            request.spec.k,
            history=held.history,
            category_col=category,
            paired=True,
        )
        categories = cap_values(items, category) if category else F.array()
        labels = slates.with_own_id_types(items, "items").select("item_id", "title", categories)
        is_tuned = request.weights.top_k_weights is not None
        return Findings(
            evaluation=evaluation,
            families={method.name: method.family for method in methods}
            | dict.fromkeys(tables, "table")
            | dict.fromkeys(references, "reference"),
            first_day=period.first_day,
            last_day=period.last_day,
            settings={
                "Slates": f"{request.spec.mode.capitalize()}; {plan.blend.describe()}",
                "Candidates": _CANDIDATES[period.feedback],
                "Baselines": "Under the same rules. Top-k and MMR rank by "
                + ("the weights that suited top-k best." if is_tuned else "the same weights."),
                "Most popular": f"What most users liked in the {period.days} days before.",
            },
            components=request.scores,
            weights=_weight_counts(request.weights, relevant, evaluation.users),
            examples=example_slates(slates, relevant, likes, labels, section.examples),
            new_users=held.clicks.select("user_id").distinct().count() - evaluation.users,
        )


def _references(
    held: HeldOutNight,
    config: Config,
    period: HeldOutPeriod,
    relevant: DataFrame,
    likes: DataFrame,
    scope: ExitStack,
) -> dict[str, DataFrame]:
    """Return the most popular and random slates, of the items that the rules allow everyone."""
    rules, offered, k = held.request.rules, held.items, held.request.spec.k
    if rules.eligible is not None and not rules.user_columns:
        offered = offered.where(holds(rules.eligible))
    for banned in rules.tables("exclude", held.request.columns, for_everyone=True):
        banned = match_ids(banned, "item_id", type_of(offered, "item_id"), "exclude")
        offered = offered.join(banned, "item_id", "anti")
    since = period.first_day - timedelta(period.days)
    ranked = cached(popularity(likes, offered, since), scope)
    excludes_seen = (config.candidates or CandidatesSection()).spec.exclude_seen
    seen = held.history.where(F.lit(excludes_seen))
    if held.shown is not None:
        return pool_references(held.shown.join(seen, ["user_id", "item_id"], "anti"), ranked, k)
    return catalogue_references(relevant.select("user_id").distinct(), ranked, seen, k)


def _category(config: Config, items: DataFrame) -> str | None:
    if name := config.evaluation.category:
        return config.items.cap_column(name) if config.items else name
    return "tags" if "tags" in items.columns else None


def _weight_counts(weights: Weights, relevant: DataFrame, users: int) -> dict[tuple, int]:
    """Return how many of the `users` with a relevant item have each set of weights."""
    shared = tuple(weights.shared.tolist())
    if weights.by_user is None:
        return {shared: users}
    groups = weights.join(relevant.select("user_id").distinct()).groupBy("weights").count()
    counts: Counter[tuple] = Counter()
    for own, count in groups.collect():
        counts[tuple(own or shared)] += count
    return counts
