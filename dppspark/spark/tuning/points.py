"""Which points to try, and every user's score at each of them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType, StringType, StructField, StructType

from dppspark.dpp.arrays import Array, Ragged
from dppspark.dpp.objective import expected_outcomes
from dppspark.dpp.search import finalists, simplex_grid, spsa
from dppspark.dpp.settings import DEFAULT_DIVERSITY, Settings
from dppspark.spark.arrow import lengths
from dppspark.spark.slates.batches import UserBatch
from dppspark.spark.slates.catalogue import Catalogue
from dppspark.spark.slates.delivery import Reader
from dppspark.spark.slates.users import Users
from dppspark.spark.sums import pieces
from dppspark.spark.tuning.feedback import HALVES
from dppspark.spark.tuning.search import Points, Search, neighbours
from dppspark.spark.tuning.tally import Tally, add_up

# Each step of SPSA is a pass over the users, so it takes few steps and averages many directions.
_SPSA_STEPS, _SPSA_DIRECTIONS = 15, 8
_SCORES_AT_ONCE = 500_000  # users times points


def points_to_try(users: Users, settings: Settings, search: Search) -> Points:
    """Return each blend's weights at each diversity, and top-k if the objective refers to it."""
    parts = [
        _points_of(users, replace(settings, blend=blend), search)
        for blend in search.blends_for(settings.mode)
    ]
    if search.objective != "precision" and not any(part.is_top_k.any() for part in parts):
        every = np.unique(np.vstack([part.weights for part in parts]), axis=0)
        parts.append(Points.product("kernel", every, [0]))
    points = Points.concatenate(parts)
    if search.constant is None or users.decoder.components == 1:
        return points
    # A constant adds nothing to a sum of scores, so these points would only repeat others.
    sums_scores = points.is_top_k | (points.blend == "soft")
    return points[~sums_scores | (points.weights[:, search.constant] == 0)]


def tally_users(users: Users, settings: Settings, points: Points) -> DataFrame:
    """Return `user_id`, `segment` and `tally`, for users that have been given their feedback."""
    fields = {"user_id": users.user_type, "segment": StringType(), "tally": BinaryType()}
    schema = StructType([StructField(name, kind) for name, kind in fields.items()])
    users = replace(users, reader=partial(_in_pieces, users.reader, _SCORES_AT_ONCE // len(points)))
    return users.map_batches(partial(_tally_columns, settings=settings, points=points), schema)


def _points_of(users: Users, settings: Settings, search: Search) -> Points:
    components = users.decoder.components
    diversities = search.diversities_for(settings.blend, settings.mode)
    if search.uses_grid(components):
        weights = simplex_grid(components, search.steps(components))
    else:
        usual = min(diversities, key=lambda value: abs(value - DEFAULT_DIVERSITY[settings.mode]))
        weights = _climb(users, replace(settings, diversity=usual), search.constant)
    return Points.product(settings.blend, weights, diversities)


def _climb(users: Users, settings: Settings, constant: int | None) -> Array:
    """Seek the most precise weights by SPSA. Return the best few, and some weights around them."""
    idle = [constant] if constant is not None and settings.blend == "soft" else []

    def hits(weights: Array, _seed: int) -> Array:
        # Users' draws depend on their ids alone, so all points share their random numbers.
        weights = np.insert(weights, idle, 0, axis=1)
        points = Points.product(settings.blend, weights, [settings.resolved_diversity])
        return add_up(tally_users(users, settings, points)).folds.hits.sum(axis=(0, 1))

    free = users.decoder.components - len(idle)
    path = spsa(hits, free, _SPSA_STEPS, _SPSA_DIRECTIONS, abs(settings.seed))
    found = np.unique(np.vstack([finalists(path), neighbours(path[-1])]), axis=0)
    return np.insert(found, idle, 0, axis=1)


def _in_pieces(
    reader: Reader, users: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[pa.RecordBatch, Catalogue]]:
    for batch, catalogue in reader(batches):
        yield from ((piece, catalogue) for piece in pieces(batch, users))


def _tally_columns(users: UserBatch, settings: Settings, points: Points) -> list[pa.Array]:
    table, batch = users.table, users.batch
    labels = np.column_stack([_is_clicked(users, half) for half in HALVES])
    hits = np.empty((batch.users, len(points), len(HALVES)))
    redundancy = np.empty((batch.users, len(points)))
    for blend in np.unique(points.blend):
        at = points.blend == blend
        hits[:, at], redundancy[:, at] = expected_outcomes(
            batch, replace(settings, blend=blend), labels, points.weights[at], points.diversity[at]
        )
    clicks = np.column_stack([lengths(table[half]) for half in HALVES])
    tally = Tally.of_users(clicks, hits, redundancy)
    return [table["user_id"], table["segment"], tally.to_arrow()]


def _is_clicked(users: UserBatch, half: str) -> Array:
    """Mark the batch's candidates that their user clicked in one half of the feedback."""
    lists, size = users.batch.lists, len(users.catalogue.ids)
    clicks = users.catalogue.rows_of(users.table[half])
    clicks = clicks.where(clicks.values >= 0)
    # Users and their rows both ascend, so these keys are sorted.
    keys = Ragged(lists.offsets, lists.rows).owners() * size + lists.rows
    wanted = clicks.owners() * size + clicks.values
    places = np.searchsorted(keys, wanted)
    marks = np.zeros(len(keys), bool)
    marks[places[np.append(keys, -1)[places] == wanted]] = True
    return marks
