"""Which point is best for all users together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dppspark.spark.tuning.points import Points
from dppspark.spark.tuning.search import Search
from dppspark.spark.tuning.tally import PointSums

_LARGER_BUDGETS = (0.1, 0.2)


@dataclass(frozen=True)
class Outcome:
    """A setting, and its means on the feedback that was searched.

    `diversity` is None under the budget.
    """

    blend: str
    weights: dict[str, float]
    diversity: float | None
    precision: float
    redundancy: float


@dataclass(frozen=True)
class Curve:
    """The means over all users at every point.

    Attributes:
        hit_rate: The share of relevant items that are in the slates.
        precision: The share of the slates' k places that hold a relevant item.
        redundancy: A slate's mean pairwise cosine.
        top_k: The most precise of the top-k points, or None if none was tried.
        error: The standard error of the gap in precision to that point, paired by user.
        folds: The sums over independent groups of users, which give standard errors.
    """

    points: Points
    hit_rate: np.ndarray
    precision: np.ndarray
    redundancy: np.ndarray
    top_k: int | None
    error: np.ndarray
    folds: PointSums | None = None

    @classmethod
    def of(cls, points: Points, folds: PointSums, k: int) -> Curve:
        """Average the tallies of the groups of users."""
        total = folds.total()
        hits, users = total.hits[0].sum(axis=0), total.users[0]
        top_k, error = None, np.zeros(len(points))
        if points.is_top_k.any():
            top_k = int(np.argmax(np.where(points.is_top_k, hits, -1)))
            by_fold = folds.hits.sum(axis=1)
            error = _error_of_mean(by_fold - by_fold[:, [top_k]], folds.users) / k
        hit_rate, redundancy = hits / total.clicks.sum(), total.redundancy[0] / users
        return cls(points, hit_rate, hits / (users * k), redundancy, top_k, error, folds)

    def outcome(self, point: Points, names: Sequence[str]) -> Outcome:
        """Describe one of the points."""
        at, weights = self.points.find(point), point.weights[0].tolist()
        return Outcome(
            str(point.blend[0]),
            dict(zip(names, weights, strict=True)),
            None if point.is_budgeted[0] else float(point.diversity[0]),
            float(self.precision[at]),
            float(self.redundancy[at]),
        )


def best_point(curve: Curve, search: Search, among: np.ndarray | bool = True) -> int:
    """Return the point that the objective prefers, with ties going to the less redundant.

    The `diversity` objective demands a margin of one standard error, since the point that just
    clears a bar, out of hundreds, has usually done so by luck. If none does, the most precise wins.
    """
    value = curve.hit_rate - redundancy_cost(curve, search)
    if search.objective == "diversity":
        bar = (1 - search.budget) * curve.precision[curve.top_k]
        clears = among & (curve.precision - curve.error >= bar)
        if clears.any():
            return int(np.lexsort((-curve.precision, curve.redundancy, ~clears))[0])
    return int(np.lexsort((curve.redundancy, -np.where(among, value, -np.inf)))[0])


def is_no_worse(curve: Curve, search: Search, point: int, rival: int, errors: float) -> bool:
    """Tell whether the objective rates `point` as highly as `rival`.

    A lead in precision must be more than so many standard `errors`.
    """
    assert curve.folds is not None
    by_fold = curve.folds.hits.sum(axis=1)
    error = (
        _error_of_mean(by_fold[:, [point]] - by_fold[:, [rival]], curve.folds.users)[0]
        * curve.folds.users.sum()
    )
    value = curve.hit_rate - redundancy_cost(curve, search)
    leads = value[point] - value[rival] >= errors * error / curve.folds.clicks.sum()
    if search.objective != "diversity":
        return bool(leads)
    clears = curve.precision >= (1 - search.budget) * curve.precision[curve.top_k]
    if not clears[rival]:
        return bool(leads or clears[point])
    return bool(clears[point] and curve.redundancy[point] <= curve.redundancy[rival])


def compared(
    curve: Curve, default: Points, search: Search, names: Sequence[str]
) -> dict[str, Outcome]:
    """Return the default, top-k, the best of each blend compared, and what larger budgets buy."""
    points, spends = curve.points, search.objective == "diversity"
    found = {"default": points.find(default), "top-k": curve.top_k}
    for blend in search.blends if search.blends and len(search.blends) > 1 else ():
        if (own := (points.blend == blend) & ~points.is_top_k).any():
            found[f"best {blend}"] = best_point(curve, search, own)
    for loss in _LARGER_BUDGETS if spends and not points.is_budgeted.any() else ():
        if loss > search.budget:
            found[f"if max_loss = {loss}"] = best_point(curve, replace(search, max_loss=loss))
    return {
        name: curve.outcome(points[[at]], names) for name, at in found.items() if at is not None
    }


def redundancy_cost(curve: Curve, search: Search) -> np.ndarray:
    """Return what the objective takes off each point's hit rate."""
    if search.objective != "tradeoff":
        return np.zeros(len(curve.points))
    scale = max(abs(curve.redundancy[curve.top_k]), 0.01)
    return search.exchange_rate * curve.hit_rate[curve.top_k] * curve.redundancy / scale


def alternatives(curve: Curve, search: Search, best: int) -> np.ndarray:
    """Return the points that a user or segment may take, starting with `best`.

    They share its blend. Under the `diversity` objective they are also no more redundant, so that
    personal weights do not give back the diversity that was bought.
    """
    allowed = (curve.points.blend == curve.points.blend[best]) & ~curve.points.is_budgeted
    if search.objective == "diversity":
        allowed &= curve.redundancy <= curve.redundancy[best]
        allowed &= curve.precision <= curve.precision[best]
    allowed[best] = False
    others = np.flatnonzero(allowed)
    return np.append(best, others[np.argsort(curve.redundancy[others], kind="stable")])


def _error_of_mean(sums: np.ndarray, users: np.ndarray) -> np.ndarray:
    """Return the standard error of a mean per user, from its sums over independent groups."""
    groups = len(users)
    residuals = sums - np.outer(users, sums.sum(axis=0) / users.sum())
    return np.sqrt((residuals**2).sum(axis=0) * groups / max(groups - 1, 1)) / users.sum()
