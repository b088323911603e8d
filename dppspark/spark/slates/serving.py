"""From candidates to every user's slate: the one path behind `diversify` and the nightly run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dppspark.spark.budget.solution import Solution
from dppspark.spark.budget.solving import calibrate, lot, solve_on_sample
from dppspark.spark.ids import in_share
from dppspark.spark.slates.batches import UserBatch
from dppspark.spark.slates.choice import Choice, Chooser
from dppspark.spark.slates.output import measured_columns, slates_schema
from dppspark.spark.slates.request import SlateRequest
from dppspark.spark.slates.users import Candidates, Users


@dataclass(frozen=True)
class Served:
    """The users, ready for their slates, and what was decided across them."""

    users: Users
    chooser: Chooser

    @property
    def solution(self) -> Solution:
        """What a replay needs."""
        return self.chooser.solution

    @cached_property
    def slates(self) -> DataFrame:
        """The result of `user_slates`, with each slate's expected precision and redundancy."""
        return self.map_choices(measured_columns, slates_schema(self.users, self.chooser, True))

    def map_choices(
        self, function: Callable[[UserBatch, Choice], Sequence[object]], schema: StructType
    ) -> DataFrame:
        """Choose each batch's slates, and turn them into the schema's columns with `function`."""
        chooser, groups = self.chooser, self.solution.groups
        run = partial(self.users.map_groups, groups=groups) if groups else self.users.map_batches
        return run(lambda users: function(users, chooser.choose(users)), schema)


def serve(
    candidates: Candidates,
    items: DataFrame,
    request: SlateRequest,
    sample: Candidates | None = None,
    solution: Solution | None = None,
) -> Served:
    """Solve the budget, if there is one, and return the slates lazily.

    Args:
        sample: The candidates of the `budget_sample` of users, where those are cheaper to make.
        solution: That of an earlier run, to replay its slates.
    """
    users = request.prepare(candidates, items)
    sampled = users if sample is None else users.with_candidates(sample)
    chooser = chooser_for(request, candidates, sampled, solution)
    solution, user, columns = chooser.solution, F.col("user_id"), {}
    if solution.max_loss is not None or solution.groups:
        columns["lot"] = lot()
    if solution.groups:
        columns["group"] = solution.group_of(user)
    if request.holdout is not None:
        columns["held_out"] = in_share(user, request.holdout, "holdout")
    users = users.transform(request.weights.join)
    if columns:  # Spark Connect refuses to add none
        users = users.transform(lambda frame: frame.withColumns(columns))
    return Served(users, chooser)


def chooser_for(
    request: SlateRequest, candidates: Candidates, users: Users, solution: Solution | None = None
) -> Chooser:
    """Return what workers are to be told. With no `solution`, find one on a sample of `users`."""
    weights, marked = request.weights, request.marked(candidates)
    chooser = Chooser(request.spec, weights.for_workers(), marked, request.rules.max_share)
    if solution is not None:
        return replace(chooser, solution=solution)
    budgeted = request.is_budgeted(candidates)
    if budgeted and request.calibration:
        earlier, hits = request.calibration
        curves = calibrate(users.with_candidates(earlier), hits, request)
        chooser = replace(chooser, solution=Solution(calibration=curves))
    if not (budgeted or request.is_limited):
        return chooser
    solution = solve_on_sample(users.transform(weights.join), chooser, budgeted, request.is_limited)
    return replace(chooser, solution=solution)
