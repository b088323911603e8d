"""One tuning run: score every point, choose for everyone, validate, then personalise."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from dppspark.errors import InputError
from dppspark.spark.caching import cached
from dppspark.spark.tuning import table
from dppspark.spark.tuning.feedback import read_segments
from dppspark.spark.tuning.grid import points_to_try
from dppspark.spark.tuning.levels import points_by_level
from dppspark.spark.tuning.objective import Curve, Outcome, compared
from dppspark.spark.tuning.points import Points
from dppspark.spark.tuning.search import Search
from dppspark.spark.tuning.tally import add_up, small_batches
from dppspark.spark.tuning.window import Window
from dppspark.spark.tuning.window_search import WindowSearch


@dataclass(frozen=True)
class TuningResult:
    """The result of a run.

    Attributes:
        weights: The table for `diversify`.
        curve: The precision and redundancy of every point of the search, over all users.
        chosen: What everyone is served who has no weights of their own.
        others: By label, the default, top-k and other settings worth comparing it with.
        is_default: Whether nothing was found to beat what is served without tuning.
        validated: On how many earlier windows the search's winner met the default.
        users: How many users had both candidates and clicks.
        clicks: How many items they clicked.
        shrinkage: For each level below global, the clicks that its parent counts for. Infinity
            means that weights of their own did not help.
    """

    weights: DataFrame
    curve: Curve
    chosen: Outcome
    others: dict[str, Outcome]
    is_default: bool
    validated: int
    users: int
    clicks: int
    shrinkage: dict[str, float]


@contextmanager
def tuning_run(
    window: Window,
    search: Search,
    segments: DataFrame | None = None,
    earlier: Iterable[Window] = (),
    constant: int | None = None,
) -> Iterator[TuningResult]:
    """Tune on `window`. Read the weights inside the block, while users' scores are cached.

    The `earlier` windows are opened only if the search's winner is not the default. `constant` is
    the position of a component that scores all items alike.
    """
    names, spec, default = window.request.scores, window.request.spec, window.default()
    segments = _segments(window, search, segments)
    searcher = WindowSearch(window, search, segments)
    sought = searcher.weights_only if searcher.keeps_budget else search
    points = searcher.with_default(points_to_try(searcher.hits, len(names), spec, sought, constant))
    tallies = searcher.tally(points)
    with small_batches(tallies.sparkSession, len(points)), ExitStack() as scope:
        if search.level == "user" and not (searcher.keeps_budget and len(names) == 1):
            cached(tallies, scope)
        totals = add_up(tallies)
        curve = Curve.of(points, totals.folds, spec.k)
        if not curve.hit_rate.any():
            raise InputError(
                "feedback: no slate holds any of the clicked items, under any setting. Check the "
                "item ids, and that the candidates do not leave the clicked items out."
            )
        finals, winner = searcher.finals(curve)
        if searcher.is_confined:
            default = replace(winner, weights=default.weights)
        chosen, validated = searcher.validate(winner, default, earlier)
        anchor, served = points.find(chosen), points
        if searcher.keeps_budget:  # users choose weights by top-k, and are served under the budget
            anchor = points.find(Points.top_k(chosen.weights))
            served = Points.budgeted(chosen.blend[0], points.weights)
        rows, amounts = points_by_level(tallies, totals, curve, anchor, sought, segments)
        served, everyone = Points.concatenate([served, chosen]), totals.folds.total()
        yield TuningResult(
            weights=table.weight_rows(rows, served, curve, names, spec.mode),
            curve=curve,
            chosen=finals.outcome(chosen, names),
            others=compared(finals, default, search, names),
            is_default=not searcher.is_confined and chosen.find(default) is not None,
            validated=validated,
            users=int(everyone.users[0]),
            clicks=int(everyone.clicks.sum()),
            shrinkage=amounts,
        )


def _segments(window: Window, search: Search, segments: DataFrame | None) -> DataFrame | None:
    if search.level == "segment" and segments is None:
        raise InputError('level = "segment" needs segments: a table of user and segment.')
    if segments is None or search.level == "global":
        return None
    request = window.request
    size = search.size(len(request.scores), request.spec.mode)
    return read_segments(window.users, segments, request.columns, size)
