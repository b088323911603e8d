"""Choosing the lifetime and the ridge value from one featurisation (Balog et al. 2016).

Lifetimes nest: in depth-first order, a short lifetime's cell is a run of a long one's leaves. So
the sweep grows the trees once, walks from short lifetimes to long ones, and starts each solve with
every cell at its parent's value.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from dppspark.mondrian.cells import relabel, within_limit
from dppspark.mondrian.design import Design
from dppspark.mondrian.model import Trial
from dppspark.mondrian.process import Process
from dppspark.mondrian.ridge import SOLVERS, Equations
from dppspark.mondrian.settings import Settings

# The grids are geometric. Lifetimes are first tried at every other point of theirs.
_LIFETIME_STEP, _RIDGE_STEP = 2**0.5, 3.0
_FIRST_RIDGE, _RIDGE_STEPS = 0.3, range(-12, 13)
# Trials need only be solved well enough to rank them.
_TOL, _MAX_ITER = 0.05, 300
# The sweep ends after two lifetimes that are worse than the best, or one that is far worse.
_WORSE, _FAR = 1.003, 1.04
_PROBE_TREES, _CELLS_PER_ROW, _MAX_DOUBLINGS = 4, 0.25, 24


def held_out(rows: int) -> int:
    """Return how many of the sample's first rows validate."""
    return rows // 5


def longest_lifetime(process: Process, points: np.ndarray, max_cells: int) -> float:
    """Double the lifetime, on a few trees, until cells are nearly as many as distinct points."""
    probe = replace(
        process, lifetime=1 / (process.size or 1), n_trees=min(_PROBE_TREES, process.n_trees)
    )
    distinct_points = len(np.unique(points @ np.random.default_rng(0).random(points.shape[1])))
    enough = min(_CELLS_PER_ROW * len(points), 0.99 * distinct_points)
    for _ in range(_MAX_DOUBLINGS):
        longer = replace(probe, lifetime=2 * probe.lifetime)
        cells = np.mean([len(leaves.keys) for leaves in longer.grow(points)])
        # A few trees only estimate the cells of all, so leave a margin.
        if cells * process.n_trees > max_cells / 2:
            break
        probe = longer
        if cells >= enough:
            break
    return probe.lifetime


def sweep(
    process: Process, points: np.ndarray, labels: np.ndarray, settings: Settings
) -> list[Trial]:
    """Return the validation curve up to `process.lifetime`, over whichever settings are "auto"."""
    search = _Search(_Nest(process, points, settings.max_cells), labels, settings)
    if settings.lifetime != "auto":
        search.visit(0)
        return search.curve
    shortest = max(int(np.log2(max(process.lifetime * process.size, 1))), 2)
    errors: dict[int, float] = {}
    for steps in range(2 * shortest, -1, -2):
        errors[steps] = search.visit(steps)
        if _past_the_best(list(errors.values())):
            break
    best = min(errors, key=errors.__getitem__)
    for steps in (best + 1, best - 1):
        if steps >= 0:
            search.visit(steps)
    return sorted(search.curve)


def _past_the_best(errors: list[float]) -> bool:
    """Tell whether the errors have turned upward. The first few are too noisy to say."""
    least = min(errors)
    return len(errors) > 4 and (min(errors[-2:]) > _WORSE * least or errors[-1] > _FAR * least)


class _Nest:
    """Trees grown to the longest lifetime, from which any shorter one's cells can be read."""

    def __init__(self, process: Process, points: np.ndarray, max_cells: int) -> None:
        self.process = process
        self.trees = list(within_limit(process.grow(points), max_cells))
        self.parted = np.concatenate([leaves.parted for leaves in self.trees])
        self.starts = np.cumsum([0, *(len(leaves.keys) for leaves in self.trees)])

    def cells_of_leaves(self, lifetime: float) -> np.ndarray:
        """Return each leaf's cell at `lifetime`, counted across all trees."""
        return np.cumsum(self.parted <= lifetime) - 1

    def designs(self, lifetime: float, *parts: slice) -> list[Design]:
        """Return the design matrix at `lifetime` for each part of the rows."""
        cells = self.cells_of_leaves(lifetime)
        starts = np.r_[cells[self.starts[:-1]], cells[-1] + 1]
        designs = [Design.empty(starts, len(self.trees[0].of_row[part])) for part in parts]
        for tree, leaves in enumerate(self.trees):
            numbers = cells[self.starts[tree] : self.starts[tree + 1]] - starts[tree]
            for design, part in zip(designs, parts, strict=True):
                relabel(leaves.of_row[part], numbers, design.cells[tree])
        return designs

    def inherit(self, values: np.ndarray, shorter: float, longer: float) -> np.ndarray:
        """Give each cell at the `longer` lifetime the value of its ancestor at the `shorter`."""
        return values[np.cumsum(self.parted[self.parted <= longer] <= shorter) - 1]


class _Search:
    """The trials so far, and each lifetime's best, from which longer lifetimes start."""

    def __init__(self, nest: _Nest, labels: np.ndarray, settings: Settings) -> None:
        self.nest, self.settings = nest, settings
        self.curve: list[Trial] = []
        self.best: dict[float, tuple[int, np.ndarray]] = {}
        self.validation = slice(held_out(len(labels)))
        self.training = slice(self.validation.stop, None)
        self.labels = labels - labels[self.training].mean()

    def visit(self, steps: int) -> float:
        """Return the least error at the lifetime that is `steps` below the longest."""
        lifetime = self.nest.process.lifetime / _LIFETIME_STEP**steps
        training, validation = self.nest.designs(lifetime, self.training, self.validation)
        equations = _equations(training, self.labels[self.training])
        cells = int(np.count_nonzero(equations.counts))
        rung, start = self._warm_start(lifetime, equations)
        solve = SOLVERS[self.settings.method]
        fits: dict[int, np.ndarray] = {}

        def error_at(rung: int) -> float:
            given = self.settings.ridge
            ridge = _FIRST_RIDGE * _RIDGE_STEP**rung if given == "auto" else given
            nearest = fits[min(fits, key=lambda other: abs(other - rung))] if fits else start
            fits[rung] = solve(equations, ridge, nearest, _TOL, _MAX_ITER).values
            misses = validation.gather(fits[rung]) - self.labels[self.validation]
            self.curve.append(Trial(lifetime, ridge, cells, float(np.sqrt(np.mean(misses**2)))))
            return self.curve[-1].error

        before = min((trial.error for trial in self.curve), default=np.inf)
        error = error_at(rung)
        # While longer lifetimes still gain much, the ridge value can wait.
        if self.settings.ridge == "auto" and (steps == 0 or error * _FAR > before):
            rung, error = _descend(error_at, rung, error)
        self.best[lifetime] = rung, fits[rung]
        return error

    def _warm_start(self, lifetime: float, equations: Equations) -> tuple[int, np.ndarray | None]:
        shorter = max((other for other in self.best if other < lifetime), default=None)
        if shorter is None:
            return 0, None
        rung, values = self.best[shorter]
        return rung, self.nest.inherit(values, shorter, lifetime) * (equations.counts > 0)


def _equations(design: Design, labels: np.ndarray) -> Equations:
    counts, sums = design.scatter(np.ones(len(labels))), design.scatter(labels)
    return Equations(design.gram_product, counts, sums, labels @ labels, len(design.cells))


def _descend(error_at: Callable[[int], float], first: int, least: float) -> tuple[int, float]:
    """Walk the ridge grid up, or failing that down, while the error falls by a part in 2,000."""
    best = first
    for direction in (1, -1):
        for rung in count(first + direction, direction):
            if rung not in _RIDGE_STEPS or (error := error_at(rung)) >= least * (1 - 5e-4):
                break
            best, least = rung, error
        if best != first:
            break
    return best, least
