"""The commands on DataFrames: `recommend`, `similar_items`, `explain`, and their first steps."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from typing import Any

from pyspark.sql import DataFrame

from dppspark.errors import InputError
from dppspark.relevance.spec import CandidateSpec, SimilarSpec
from dppspark.slates.spec import SlateSpec
from dppspark.spark.columns import named, require_columns
from dppspark.spark.features.describe import describe_items
from dppspark.spark.features.rows import unique_items
from dppspark.spark.features.spec import FeatureSpec
from dppspark.spark.recommender.explanations import explain_slates, explanation_rows
from dppspark.spark.recommender.keywords import (
    inputs_and_request,
    inputs_from_keywords,
    pool_from_keywords,
)
from dppspark.spark.recommender.own_candidates import as_long
from dppspark.spark.recommender.similar import serve_similar, similar_rows
from dppspark.spark.slates.api import slate_rows

ColumnNames = str | Sequence[str] | None


def recommend(
    events: DataFrame | None,
    items: DataFrame | None = None,
    k: int = SlateSpec.k,
    run_date: date | str | None = None,
    tags: ColumnNames = None,
    text: ColumnNames = None,
    embedding: ColumnNames = None,
    numeric: ColumnNames = None,
    **settings: Any,
) -> DataFrame:
    """Return every user's slate: the rows that `dppspark slates` publishes for these settings.

    Args:
        events: `user_id`, `item_id`, `time`, and perhaps `value` and `clicked`.
        items: `item_id` and the columns that features and rules name. If no feature is named,
            its column `features` serves, or else items are alike when the same users like them.
        run_date: Only events before it are used. By default today, or the day after the last
            event of a log that has ended.
        settings: Any keyword of `diversify`, and any field of `CandidateSpec` or `FeatureSpec`,
            whose `weights` is `feature_weights` here. Also `candidates`, `newcomers`, `models`
            and `dated_items`, as `RawTables` describes them.

    Returns:
        The columns of `diversify`. The result is computed and cached: `unpersist` it when done.
    """
    settings |= {"k": k, "tags": tags, "text": text, "embedding": embedding, "numeric": numeric}
    with ExitStack() as scope:
        pool = pool_from_keywords(events, items, run_date, settings, scope)
        return _computed(slate_rows(pool.serve().slates))


def similar_items(
    events: DataFrame | None,
    items: DataFrame | None = None,
    k: int = SlateSpec.k,
    run_date: date | str | None = None,
    *,
    kind: str = SimilarSpec.kind,
    basket: str | None = None,
    session_minutes: float = SimilarSpec.session_minutes,
    **settings: Any,
) -> DataFrame:
    """Return a varied slate for every item: the rows that `dppspark similar` publishes.

    Args:
        events: As for `recommend`. "like" can do without, if the items have features.
        kind: "like" for items that could stand in for it, or "goes_with" for those that share
            its baskets.
        basket: The column of `events` that names a basket. With none, one user's events are a
            basket until they pause for `session_minutes`.
        settings: The features, `diversity` and the rules on items, as for `recommend`.

    Returns:
        `anchor_id`, `item_id` and `rank`. The result is computed and cached.
    """
    spec = SimilarSpec(kind, basket, session_minutes)  # type: ignore[arg-type]
    if events is not None and basket:
        require_columns(events, [basket], "events")
        spent = {basket} - {"user_id", "item_id", "time"}
        events = events.withColumn("user_id", named(basket)).drop(*spent)
    with ExitStack() as scope:
        inputs, request = inputs_and_request(events, items, run_date, {"k": k, **settings}, scope)
        return _computed(similar_rows(serve_similar(inputs, request, spec, scope).slates))


def generate_candidates(
    events: DataFrame,
    items: DataFrame | None = None,
    k: int = SlateSpec.k,
    run_date: date | str | None = None,
    *,
    lists: bool = False,
    **settings: Any,
) -> DataFrame:
    """Return the candidates that `recommend` would choose from, given the same arguments.

    Args:
        lists: Give one row per user, with parallel arrays, which `diversify` reads fastest.

    Returns:
        `user_id`, `item_id`, a score from each component, and `fallback`, which is true for a user
        with nothing to score. The result is computed and cached.
    """
    with ExitStack() as scope:
        pool = pool_from_keywords(events, items, run_date, {"k": k, **settings}, scope)
        candidates = pool.candidates()
        return _computed(candidates if lists else as_long(candidates, pool.request.scores))


def explain(
    events: DataFrame | None,
    items: DataFrame | None,
    user: Any,
    k: int = SlateSpec.k,
    run_date: date | str | None = None,
    **settings: Any,
) -> DataFrame:
    """Say why `recommend`, given the same arguments, shows a `user` each item.

    Args:
        user: One id, or a short list of them.

    Returns:
        `user_id`, `item_id`, `rank` and `source`; `reasons`, as sentences; the blended `score` and
        each component's in `scores`; `in_top_k`; and the better-scored items that it `displaced`.
    """
    users = list(map(str, user if isinstance(user, list | tuple | set) else [user]))
    with ExitStack() as scope:
        pool = pool_from_keywords(events, items, run_date, {"k": k, **settings}, scope)
        found = explain_slates(pool, users, pool.serve().solution)
    for missing in set(users) - {slate.user for slate in found}:
        raise InputError(f"No user {missing!r} has events or candidates before the run date.")
    return explanation_rows(found, pool)


def item_features(
    items: DataFrame,
    tags: ColumnNames = None,
    text: ColumnNames = None,
    embedding: ColumnNames = None,
    numeric: ColumnNames = None,
    *,
    events: DataFrame | None = None,
    run_date: date | str | None = None,
    **settings: Any,
) -> DataFrame:
    """Return one row for each item, with the `features` that `diversify` compares.

    Args:
        events: Needed only for learned features, which use the events before `run_date`.
        settings: Like the columns, any field of `FeatureSpec`.
    """
    spec = FeatureSpec.of(tags=tags, text=text, embedding=embedding, numeric=numeric, **settings)
    vectors = None
    if spec.uses_learned:
        with ExitStack() as scope:
            inputs = inputs_from_keywords(events, items, run_date, spec, CandidateSpec(), {}, scope)
            vectors = inputs.learned_vectors()
    unique = unique_items(items, spec)
    rows = unique.frame.drop("conflicting")
    return describe_items(rows, unique.size, spec, vectors)


def _computed(rows: DataFrame) -> DataFrame:
    """Cache `rows` now, so that all that they were made from can be freed."""
    rows.persist().count()
    return rows
