"""Solve the budget on a hashed sample of users, in one task."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, StructType

from dppspark.errors import InputError
from dppspark.slates.budget.calibration import Calibration
from dppspark.slates.budget.search import SAMPLED_USERS, sample_size, solve
from dppspark.spark.budget.solution import Solution
from dppspark.spark.ids import id_hash
from dppspark.spark.slates.batches import UserBatch
from dppspark.spark.slates.choice import Chooser
from dppspark.spark.slates.request import SlateRequest
from dppspark.spark.slates.users import Users
from dppspark.spark.tuning.feedback import clicks_by_half, with_feedback

_GROUP_USERS, _GROUP_CANDIDATES = 20_000, 3_000_000  # that share the items' limits, in one task
_CALIBRATED_USERS = 15_000
_LEAST_HITS = 50


def lot() -> Column:
    """Return each user's place in the order in which samples are taken."""
    return id_hash("user_id", F.lit("budget"))


def budget_sample(users: DataFrame, size: int = SAMPLED_USERS) -> DataFrame:
    """Return the rows of the few thousand users, by `user_id`, that a budget is solved on."""
    return users.where(F.col("user_id").isNotNull()).orderBy(lot()).limit(size)


def solve_on_sample(users: Users, chooser: Chooser, budgeted: bool, limited: bool) -> Solution:
    """Solve the budget, if `budgeted`, and count the groups that share limits, if `limited`."""
    size, most = sample_size(chooser.spec), _GROUP_CANDIDATES

    def solved(sample: UserBatch) -> Solution:
        is_sample, solution = sample.batch.users == size, chooser.solution
        if budgeted:
            solution = _with_budget(sample, chooser, is_sample)
        return replace(solution, groups=_groups(sample, is_sample, most) if limited else 0)

    return _on_sample(users, size, solved) or chooser.solution


def calibrate(earlier: Users, hits: DataFrame, request: SlateRequest) -> tuple[Calibration, ...]:
    """Fit each score's curve on a sample of the `earlier` users who went on to have `hits`."""
    users = with_feedback(earlier, hits, None, request.columns)
    found, curves = _on_sample(users, _CALIBRATED_USERS, _fit_curves) or (0, ())
    if found < _LEAST_HITS:
        raise InputError(
            f"calibration: only {found} of the earlier candidates became hits, and it takes "
            f"{_LEAST_HITS}. Check the ids, or give a longer period."
        )
    for name, curve in zip(request.scores, curves, strict=True):
        if len(curve.scores) < 2:
            raise InputError(
                f"calibration: higher values of {name!r} did not earn more hits, so it cannot be "
                "made a probability. Leave that score out, or set a diversity."
            )
    return curves


def _on_sample[T](users: Users, size: int, function: Callable[[UserBatch], T]) -> T | None:
    """Return what `function` makes of the sampled users, or None if there is no user."""

    def sampled(frame: DataFrame) -> DataFrame:
        columns = {"lot": lot(), "group": F.lit(0).cast("long")}
        return budget_sample(frame, size).withColumns(columns)

    schema = StructType().add("result", BinaryType())
    rows = users.transform(sampled).map_groups(partial(_pickled, function), schema, 1).collect()
    return pickle.loads(rows[0].result) if rows else None


def _pickled(function: Callable[[UserBatch], object], users: UserBatch) -> list[pa.Array]:
    return [pa.array([pickle.dumps(function(users))], pa.binary())]


def _with_budget(sample: UserBatch, chooser: Chooser, is_sample: bool) -> Solution:
    terms = solve(chooser.market(sample), is_sample)
    priced = np.flatnonzero(terms.prices)
    ids = sample.catalogue.ids.take(priced).cast(pa.string()).to_pylist()
    return replace(
        chooser.solution,
        max_loss=chooser.spec.budget,
        strength=terms.strength,
        price_scale=terms.price_scale,
        prices=dict(zip(ids, terms.prices[priced].tolist(), strict=True)),
        sampled_users=sample.batch.users,
    )


def _groups(sample: UserBatch, is_sample: bool, most_candidates: int) -> int:
    """Return enough groups for all users, whose number shows in how far the sample's lots reach."""
    reach = sample.table["lot"].to_numpy().max() / 2**64 + 0.5 if is_sample else 1.0
    needed = max(sample.batch.users / _GROUP_USERS, len(sample.batch.lists.rows) / most_candidates)
    return ceil(needed / reach)


def _fit_curves(users: UserBatch) -> tuple[int, tuple[Calibration, ...]]:
    hits = clicks_by_half(users).sum(axis=1) > 0
    found = int(hits.sum())
    return found, tuple(Calibration.fit(row, hits) for row in users.batch.lists.raw if found)
