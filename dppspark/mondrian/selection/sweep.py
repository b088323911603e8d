"""Choosing the lifetime and the ridge value on nested partitions (Balog et al. 2016).

Lifetimes nest: in depth-first order, a short lifetime's cell is a run of a long one's leaves. So
the sweep reads many lifetimes from one growth of the trees, walks from short ones to long ones, and
starts each solve with every cell at its parent's value.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dppspark.mondrian.inputs.likelihood import likeliest_lifetime
from dppspark.mondrian.model import Trial
from dppspark.mondrian.settings import RegressionSettings
from dppspark.mondrian.solver.design import Design
from dppspark.mondrian.solver.ridge import SOLVERS, Equations
from dppspark.mondrian.trees.cells import relabel
from dppspark.mondrian.trees.key_sets import within_limit
from dppspark.mondrian.trees.process import Leaves, MondrianProcess

# The ratios between neighbours on the grids of lifetimes and of ridge values.
_LIFETIME_RATIO, _RIDGE_RATIO = 2**0.5, 3.0
_FIRST_RIDGE, _RIDGE_STEPS = 0.3, range(-12, 13)
# With automatic n_trees, the sweep keeps to this many rows times trees, or to this many trees.
_SWEEP_WORK, _SWEEP_TREES = 600_000, 32
# Trials need only be solved well enough to rank them.
_TOL, _MAX_ITER = 0.1, 100
# Ratios of two errors: worth another step on a grid, a tie, a rise, and a clear loss.
_GAIN, _TIE, _RISE, _LOSS = 1.001, 1.005, 1.02, 1.05
# If halving the sweep's trees raises the error by this ratio, it runs again with all trees.
_TOO_FEW = 1.2
# Long lifetimes cost most and are often not needed, so trees grow to these shares of the longest.
_STAGES = (1 / 16, 1 / 4, 1.0)
_PROBE_TREES, _CELLS_PER_ROW, _MAX_DOUBLINGS = 4, 0.25, 24
# The probe's few trees can underestimate the number of cells by this factor.
_CELLS_MARGIN = 2


class _GridPoint(NamedTuple):
    """A lifetime, in steps below the longest, and a ridge value, in steps above the first."""

    lifetime: int
    ridge: int


class _TrialFit(NamedTuple):
    """A trial, with its place on the grid and its squared validation errors."""

    trial: Trial
    point: _GridPoint
    values: np.ndarray
    squares: np.ndarray

    @property
    def error(self) -> float:
        return self.trial.error

    def ties_with(self, best: _TrialFit, standard_errors: float, ratio: float) -> bool:
        """Tell whether this error is within `standard_errors` of the best, and `ratio` times it."""
        losses = self.squares - best.squares
        chance = standard_errors * losses.std() / np.sqrt(len(losses))
        return losses.mean() <= chance and self.error <= ratio * best.error


def held_out(rows: int) -> int:
    """Return the number of validation rows, which come first in the sample."""
    return rows // 5


def longest_lifetime(
    process: MondrianProcess, points: np.ndarray, settings: RegressionSettings
) -> float:
    """Return where the sweep ends: at `max_lifetime`, if that is set and `max_cells` allows it.

    Otherwise double the lifetime until cells hold only a few rows, or one point.
    """
    most_cells, ceiling = settings.max_cells / process.n_trees, settings.max_lifetime
    if ceiling and _CELLS_MARGIN * _cells_per_tree(process, ceiling, points) <= most_cells:
        return float(ceiling)
    distinct_points = len(np.unique(points @ np.random.default_rng(0).random(points.shape[1])))
    enough = min(_CELLS_PER_ROW * len(points), 0.99 * distinct_points)
    lifetime = 1 / (process.size or 1)
    for _ in range(_MAX_DOUBLINGS):
        cells = _cells_per_tree(process, 2 * lifetime, points)
        if _CELLS_MARGIN * cells > most_cells:
            break
        lifetime *= 2
        if cells >= enough:
            break
    return float(min(lifetime, ceiling or lifetime))


def _cells_per_tree(process: MondrianProcess, lifetime: float, points: np.ndarray) -> float:
    probe = replace(process, lifetime=lifetime, n_trees=min(_PROBE_TREES, process.n_trees))
    return float(np.mean([len(leaves.keys) for leaves in probe.grow(points)]))


def sweep(
    process: MondrianProcess,
    points: np.ndarray,
    labels: np.ndarray,
    settings: RegressionSettings,
    sampled: bool,
) -> tuple[Trial, list[Trial]]:
    """Return the chosen trial and all trials, over whichever of lifetime and ridge is "auto".

    Lifetimes go up to `process.lifetime`. `sampled` says that the table has more rows than these.
    """

    def search_with(trees: int) -> _GridSearch:
        nested = _NestedTrees(replace(process, n_trees=trees), points, settings.max_cells)
        return _GridSearch(nested, labels, settings)

    trees = max(_SWEEP_WORK // len(labels), _SWEEP_TREES)
    fewer_trees = settings.n_trees == "auto" and trees < process.n_trees
    search = search_with(trees if fewer_trees else process.n_trees)
    chosen = search.best()
    if fewer_trees and search_with(trees // 2).visit(chosen.point).error > _TOO_FEW * chosen.error:
        search, fewer_trees = search_with(process.n_trees), False
        chosen = search.best()
    if settings.lifetime != "auto":
        return chosen.trial, search.curve
    # More rows call for a longer lifetime. A sweep with fewer trees already leans that way.
    if not fewer_trees:
        chosen = search.longest_tie(chosen, 3 if sampled else 1)
    elif not sampled:
        chosen = search.for_more_trees(chosen)
    if settings.method == "kernel" and not sampled:
        likeliest = likeliest_lifetime(points[search.training], labels[search.training], process)
        chosen = search.prefer(likeliest, chosen)
    return chosen.trial, search.curve


class _NestedTrees:
    """Trees grown to some lifetime, from which any shorter one's cells can be read."""

    def __init__(self, process: MondrianProcess, points: np.ndarray, max_cells: int) -> None:
        self.process, self.points, self.max_cells = process, points, max_cells
        self.reach = 0.0

    def _grow(self, lifetime: float) -> None:
        """Regrow the trees to the first stage that covers `lifetime`. No cell's number changes."""
        stages = (share * self.process.lifetime for share in _STAGES)
        self.reach = next(stage for stage in stages if stage >= lifetime)
        grown = replace(self.process, lifetime=self.reach).grow(self.points)
        self.trees: list[Leaves] = []  # frees the old trees before the new ones grow
        self.trees.extend(within_limit(grown, self.max_cells))
        self.cut_times = np.concatenate([leaves.cut_times for leaves in self.trees])
        self.starts = np.cumsum([0, *(len(leaves.keys) for leaves in self.trees)])

    def designs(self, lifetime: float, *parts: slice) -> list[Design]:
        """Return the design matrix at `lifetime` for each part of the rows."""
        if lifetime > self.reach:
            self._grow(lifetime)
        cells = np.cumsum(self.cut_times <= lifetime) - 1
        starts = np.r_[cells[self.starts[:-1]], cells[-1] + 1]
        designs = [Design.empty(starts, len(self.trees[0].of_row[part])) for part in parts]
        for tree, leaves in enumerate(self.trees):
            numbers = cells[self.starts[tree] : self.starts[tree + 1]] - starts[tree]
            for design, part in zip(designs, parts, strict=True):
                relabel(leaves.of_row[part], numbers, design.cells[tree])
        return designs

    def inherit(self, values: np.ndarray, shorter: float, longer: float) -> np.ndarray:
        """Give each cell at the `longer` lifetime the value of its ancestor at the `shorter`."""
        return values[np.cumsum(self.cut_times[self.cut_times <= longer] <= shorter) - 1]


class _GridSearch:
    """The trials so far, and ways to search on from them."""

    def __init__(
        self, nested: _NestedTrees, labels: np.ndarray, settings: RegressionSettings
    ) -> None:
        self.nested, self.settings = nested, settings
        self.fits: dict[_GridPoint, _TrialFit] = {}
        self.validation = slice(held_out(len(labels)))
        self.training = slice(self.validation.stop, None)
        self.labels = labels - labels[self.training].mean()
        self.ridge_moves = [(0, 1), (0, -1)] if settings.ridge == "auto" else []
        self._problem: tuple[float, Equations, Design] | None = None

    @property
    def curve(self) -> list[Trial]:
        return sorted(fit.trial for fit in self.fits.values())

    def best(self) -> _TrialFit:
        """Double the lifetime from about one cut a tree until errors rise, then walk downhill."""
        if self.settings.lifetime != "auto":
            return self._best_ridge(_GridPoint(0, 0))
        process = self.nested.process
        doublings = max(int(np.log2(max(process.lifetime * process.size, 1))), 2)
        errors = []
        for steps in range(2 * doublings, -1, -2):
            errors.append(self.visit(_GridPoint(steps, 0)).error)
            if _past_the_best(errors):
                break
        best = min(self.fits.values(), key=lambda fit: fit.error)
        return self._descend(best, [*self.ridge_moves, (1, 0), (-1, 0)])

    def _best_ridge(self, start: _GridPoint) -> _TrialFit:
        """Return the best fit at the lifetime of `start`."""
        return self._descend(self.visit(start), self.ridge_moves)

    def longest_tie(self, best: _TrialFit, standard_errors: float) -> _TrialFit:
        """Return the longest lifetime that ties with `best`: the final fit has more rows."""
        ties = [fit for fit in self.fits.values() if fit.ties_with(best, standard_errors, _TIE)]
        return min(ties, key=lambda fit: (fit.point.lifetime, fit.error)) if best.error else best

    def for_more_trees(self, best: _TrialFit) -> _TrialFit:
        """Return the fit a half step shorter, if `best` may be long only to make up for few trees.

        That is so if it has fewer cells than rows, and the shorter one is not much worse.
        """
        if best.trial.cells >= len(self.labels):
            return best
        shorter = self.visit(best.point._replace(lifetime=best.point.lifetime + 1))
        return shorter if shorter.error <= _LOSS * best.error else best

    def prefer(self, lifetime: float, best: _TrialFit) -> _TrialFit:
        """Return the fit nearest to `lifetime`, unless validation shows that `best` is better.

        Scaling the lifetime and the ridge value together changes predictions little, so validation
        alone cannot tell the true width of a kernel. The likelihood can.
        """
        steps = round(np.log(self.nested.process.lifetime / lifetime) / np.log(_LIFETIME_RATIO))
        if steps > 1 + max(point.lifetime for point in self.fits):
            return best
        ridge = best.point.ridge + np.log(lifetime / best.trial.lifetime) / np.log(_RIDGE_RATIO)
        ridge = min(_RIDGE_STEPS, key=lambda step: abs(step - ridge)) if self.ridge_moves else 0
        if self.visit(start := _GridPoint(steps, ridge)).error > _LOSS**2 * best.error:
            return best
        fit = self._best_ridge(start)
        return fit if fit.ties_with(best, 3, _LOSS) else best

    def _descend(self, best: _TrialFit, moves: list[tuple[int, int]]) -> _TrialFit:
        """Make `moves` on the grid until none lowers the error. One that does is tried again."""
        for move in moves:
            point = _GridPoint(best.point.lifetime + move[0], best.point.ridge + move[1])
            on_grid = point.lifetime >= 0 and point.ridge in _RIDGE_STEPS
            if on_grid and (fit := self.visit(point)).error * _GAIN < best.error:
                return self._descend(fit, sorted(moves, key=move.__ne__))
        return best

    def visit(self, point: _GridPoint) -> _TrialFit:
        """Return the trial at `point`, which is run only once."""
        if point not in self.fits:
            self.fits[point] = self._fit(point)
        return self.fits[point]

    def _fit(self, point: _GridPoint) -> _TrialFit:
        lifetime = self.nested.process.lifetime / _LIFETIME_RATIO**point.lifetime
        given = self.settings.ridge
        ridge = _FIRST_RIDGE * _RIDGE_RATIO**point.ridge if given == "auto" else float(given)
        equations, validation = self._problem_at(lifetime)
        occupied = equations.counts > 0
        start = self._inherited(point, lifetime) * occupied
        values = SOLVERS[self.settings.method](equations, ridge, start, _TOL, _MAX_ITER).values
        squares = (validation.gather(values) - self.labels[self.validation]) ** 2
        trial = Trial(lifetime, ridge, int(occupied.sum()), float(np.sqrt(squares.mean())))
        return _TrialFit(trial, point, values, squares)

    def _problem_at(self, lifetime: float) -> tuple[Equations, Design]:
        """Return the training rows' equations and the validation rows' design. Keep the last."""
        if self._problem is None or self._problem[0] != lifetime:
            self._problem = None  # free it before building the next
            training, validation = self.nested.designs(lifetime, self.training, self.validation)
            self._problem = lifetime, Equations.of(training, self.labels[self.training]), validation
        return self._problem[1:]

    def _inherited(self, point: _GridPoint, lifetime: float) -> np.ndarray | float:
        """Return the values of the nearest trial whose lifetime is no longer, or else 0."""
        shorter = [other for other in self.fits if other.lifetime >= point.lifetime]
        if not shorter:
            return 0.0
        nearest = min(shorter, key=lambda other: (other.lifetime, abs(other.ridge - point.ridge)))
        parent = self.fits[nearest]
        return self.nested.inherit(parent.values, parent.trial.lifetime, lifetime)


def _past_the_best(errors: list[float]) -> bool:
    """Tell whether the errors have turned upward. The first few are too noisy to say."""
    least = min(errors)
    return len(errors) > 4 and (min(errors[-2:]) > _TIE * least or errors[-1] > _RISE * least)
