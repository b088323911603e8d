"""The tables of one run date, with matching ids. Mistakes surface here, before the heavy work."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.relevance.spec import CandidateSpec
from dppspark.relevance.vectors import ItemVectors
from dppspark.spark.caching import cached
from dppspark.spark.columns import named
from dppspark.spark.features.rows import UniqueItems, unique_items
from dppspark.spark.features.spec import FeatureSpec
from dppspark.spark.recommender.events import EventCounts, count_events
from dppspark.spark.recommender.ids import IdTypes
from dppspark.spark.recommender.model_scores import Models
from dppspark.spark.recommender.own_candidates import with_numeric_scores
from dppspark.spark.relevance.event_log import EventLog, learn_vectors
from dppspark.spark.values import is_before, mentioned

_FALLBACK_ITEMS = 3_000_000


@dataclass(frozen=True)
class RawTables:
    """The tables as they came. Slates need events, or candidates, or both.

    Attributes:
        events: As `mark_events` returns them.
        dated_items: Whether the column `time` of `items` says since when each row holds.
        item_columns: Names or SQL that show which further columns of `items` are needed.
        candidates: The user's own, with the columns `scores`.
        earlier: A day, and the candidates as they were then, to calibrate the scores on.
        newcomers: user_id of further users who get a slate.
        models: Mondrian models, each of which scores a component.
        slow: Which of "events" and "items" are quicker to cache than to read again.
    """

    events: DataFrame | None = None
    items: DataFrame | None = None
    dated_items: bool = False
    item_columns: Sequence[str] = ()
    candidates: DataFrame | None = None
    scores: Sequence[str] = ()
    earlier: tuple[date, DataFrame] | None = None
    newcomers: DataFrame | None = None
    models: Models = field(default_factory=dict)
    slow: Collection[str] = ()


@dataclass(frozen=True)
class Inputs:
    """`RawTables` as they stood before a date, checked and counted.

    Attributes:
        events: The usable ones, skips included.
        users: user_id of everyone in the events, the candidates or the newcomers.
    """

    run_date: date
    features: FeatureSpec
    spec: CandidateSpec
    ids: IdTypes
    events: DataFrame | None
    event_counts: EventCounts | None
    log: EventLog | None
    items: UniqueItems | None
    candidates: DataFrame | None
    scores: Sequence[str]
    earlier: tuple[date, DataFrame] | None
    newcomers: DataFrame | None
    users: DataFrame
    models: Models

    @property
    def item_count(self) -> int:
        """How many items the table has or, with no table, the log."""
        return self.items.size if self.items else self.log.census.items if self.log else 0

    def learned_vectors(self) -> ItemVectors | None:
        """Learn the item vectors that the features need, if they need any."""
        if self.log is None or not self.features.uses_learned:
            return None
        return learn_vectors(self.log, self.spec)


def prepare_inputs(
    raw: RawTables, features: FeatureSpec, spec: CandidateSpec, run_date: date, scope: ExitStack
) -> Inputs:
    """Match the ids, and count the events and items. No row from `run_date` on has any effect."""
    if raw.events is None and features.uses_learned:
        raise InputError(
            "items: nothing says which items are alike. Set embedding, tags, text or numeric "
            "under [items], or add [events] to learn it from."
        )
    table = None if raw.candidates is None else with_numeric_scores(raw.candidates, raw.scores)
    ids = IdTypes.of(table, raw.events, raw.items)
    if table is not None:  # the log then gives only a fallback, so no size is refused
        spec = replace(spec, max_items=spec.max_items or _FALLBACK_ITEMS)
    events = counts = log = None
    if raw.events is not None:
        marked = cached(raw.events, scope) if "events" in raw.slow else raw.events
        events = ids.match(marked.where(F.col("dropped").isNull()).drop("dropped"), "events")
        counts = count_events(marked, run_date, spec.min_value)
        log = EventLog.of(events, counts.rows - sum(counts.dropped.values()), spec, scope)
    items = _items(raw, features, ids, run_date, scope)
    newcomers = None if raw.newcomers is None else ids.match(raw.newcomers, "candidates.users")
    nobody = None
    if log is None and raw.items is not None:
        nobody = raw.items.limit(0).select(F.lit(None).cast(ids.user).alias("user_id"))
    users = _everyone(log, table, newcomers, nobody)
    return Inputs(
        run_date,
        features,
        spec,
        ids,
        events,
        counts,
        log,
        items,
        table,
        raw.scores,
        raw.earlier,
        newcomers,
        users,
        raw.models,
    )


def _items(
    raw: RawTables, features: FeatureSpec, ids: IdTypes, run_date: date, scope: ExitStack
) -> UniqueItems | None:
    if raw.items is None:
        return None
    rows = ids.match(raw.items, "items")
    if raw.dated_items:
        rows = rows.where(is_before(run_date) | F.col("time").isNull())
    inputs = [name for model in raw.models.values() for name in model.getInputCols()]
    rows = _only(rows, features, [*raw.item_columns, *inputs])
    if "items" in raw.slow and not features.embedding:  # embeddings are too wide to hold twice
        rows = cached(rows, scope)
    return unique_items(rows, features, raw.dated_items, scope)


def _only(rows: DataFrame, features: FeatureSpec, wanted: Iterable[str]) -> DataFrame:
    """Drop the columns that nothing reads, which would otherwise be cached and sent to workers."""
    names = ["item_id", *features.feature_columns, *wanted]
    known = [*rows.columns, "tags", "new", *map(features.cap_column, features.tags)]
    if not all(mentioned(known, [name]) for name in names):
        return rows  # an error that follows can then offer the nearest of all the names
    names += ["title", "time", "tags", "content_key"]
    return rows.select(*map(named, mentioned(rows.columns, names)))


def _everyone(log: EventLog | None, *tables: DataFrame | None) -> DataFrame:
    frames = [table.select("user_id") for table in tables if table is not None]
    if log is not None and not frames:
        return log.users
    return (
        reduce(lambda left, right: left.union(right), [*frames, *([log.users] if log else [])])
        .dropna()
        .distinct()
    )
