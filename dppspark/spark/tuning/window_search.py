"""A search on one window, and how its winner must prove itself against the default."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pyspark.sql import DataFrame

from dppspark.spark.slates.users import Users
from dppspark.spark.tuning.feedback import with_feedback
from dppspark.spark.tuning.objective import Curve, best_point, is_no_worse
from dppspark.spark.tuning.points import Points
from dppspark.spark.tuning.search import Search
from dppspark.spark.tuning.tally import NoFeedbackError, PointSums, add_up
from dppspark.spark.tuning.window import Window

_STANDARD_ERRORS = 2  # the lead that other weights need over the default ones, under the budget


@dataclass(frozen=True)
class WindowSearch:
    """Scores points on a window's users who have feedback."""

    window: Window
    search: Search
    segments: DataFrame | None = None

    @cached_property
    def keeps_budget(self) -> bool:
        """Whether each night will solve the budget, so that no diversity is sought."""
        is_free = self.search.objective == "diversity" and self.search.diversities is None
        return is_free and bool(self.window.default().is_budgeted[0])

    @property
    def weights_only(self) -> Search:
        """The search for the weights that rank best."""
        return replace(self.search, objective="precision", diversities=[0], blends=None)

    @property
    def is_confined(self) -> bool:
        """Whether the listed blends or diversities leave out the default's."""
        blend, search = self.window.request.spec.blend, self.search
        return search.diversities is not None or blend not in (search.blends or [blend])

    def with_default(self, points: Points) -> Points:
        """Add the default or, in a confined search, the default weights at each of its settings."""
        default = self.window.default()
        if self.is_confined or self.keeps_budget:
            for blend, diversity in sorted({*zip(points.blend, points.diversity, strict=True)}):
                points = points.including(Points.product(blend, default.weights, [diversity]))
        return points if self.is_confined else points.including(default)

    def tally(self, points: Points) -> DataFrame:
        """Return each user's scores."""
        return self.window.tally(self._users, points, self.search.budget)

    def sums(self, points: Points) -> PointSums:
        """Return the scores of independent groups of users."""
        return add_up(self.tally(points)).folds

    def hits(self, points: Points) -> np.ndarray:
        """Return all users' hits at each point."""
        return self.sums(points).hits.sum(axis=(0, 1))

    def finals(self, curve: Curve) -> tuple[Curve, Points]:
        """Return the search's winner, and a curve that holds it and its default."""
        if not self.keeps_budget:
            return curve, curve.points[[best_point(curve, self.search)]]
        default, best = self.window.default(), curve.top_k
        usual = curve.points.find(Points.top_k(default.weights))
        assert best is not None
        assert usual is not None
        lead = curve.precision[best] - curve.precision[usual]
        is_clear = lead > _STANDARD_ERRORS * curve.error[usual]
        weights = curve.points.weights[[best if is_clear else usual]]
        blends = self.search.blends or default.blend
        points = Points.concatenate([Points.budgeted(blend, weights) for blend in blends])
        if len(points) == 1 and curve.points.find(points) is not None:
            return curve, points
        rivals = len(points)
        for blend in blends if self.is_confined else default.blend:
            points = points.including(Points.budgeted(blend, default.weights))
        points = points.including(curve.points[[best]])
        curve = Curve.of(points, self.sums(points), self.window.request.spec.k)
        return curve, points[[best_point(curve, self.search, np.arange(len(points)) < rivals)]]

    def validate(
        self, winner: Points, default: Points, earlier: Iterable[Window]
    ) -> tuple[Points, int]:
        """Return the winner or the default, and how many of the `earlier` windows had a say.

        The winner must do as well on those. With none, it must lead here by a standard error.
        """
        if winner.find(default) is not None:
            return default, 0
        points, found = Points.concatenate([winner, default, Points.top_k(winner.weights)]), []
        points = points.including(Points.top_k(default.weights))
        for window in earlier:
            with suppress(NoFeedbackError):
                found.append(WindowSearch(window, self.search).sums(points).rows)
        folds = PointSums(np.vstack(found)) if found else self.sums(points)
        curve = Curve.of(points, folds, self.window.request.spec.k)
        holds = is_no_worse(curve, self.search, 0, 1, errors=0 if found else 1)
        return winner if holds else default, len(found)

    @cached_property
    def _users(self) -> Users:
        window = self.window
        return with_feedback(window.users, window.feedback, self.segments, window.request.columns)
