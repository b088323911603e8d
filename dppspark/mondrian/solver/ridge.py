"""Ridge regression on cell indicators, for rows that may live anywhere.

The features are C / sqrt(M). Their weights w enter as cell values v = w / sqrt(M), so a row's
prediction is the sum of its cells' values, and (C'C + M ridge I) v = C'y.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from dppspark.mondrian.solver.design import Design

# The error that remains is estimated by the progress of this many steps.
_LOOK_BACK = 5


@dataclass(frozen=True)
class Equations:
    """All that a solver needs to know of the rows and their centred labels y.

    Attributes:
        gram_product: v -> C'C v. On a cluster, each call is a pass over the rows.
        counts: The rows in each cell, which is the diagonal of C'C.
        sums: C'y.
        total: y'y.
    """

    gram_product: Callable[[np.ndarray], np.ndarray]
    counts: np.ndarray
    sums: np.ndarray
    total: float
    n_trees: int

    @classmethod
    def of(cls, design: Design, labels: np.ndarray) -> Equations:
        """Return the equations of rows that are all in one `design`."""
        counts, sums = design.scatter(np.ones(len(labels))), design.scatter(labels)
        return cls(design.gram_product, counts, sums, labels @ labels, len(design.cells))


class RidgeSolution(NamedTuple):
    """Cell values, and how the solver ended."""

    values: np.ndarray
    iterations: int
    converged: bool


def solve_kernel(
    equations: Equations, ridge: float, start: np.ndarray, tol: float, max_iter: int
) -> RidgeSolution:
    """Fit all trees jointly, by conjugate gradients with the diagonal as preconditioner.

    Stop when the last steps together moved the fit by less than `tol` times its own error, both
    measured by the root of the objective (the estimate of Hestenes and Stiefel 1952).
    """
    shift = ridge * equations.n_trees
    inverse_diagonal = 1 / (equations.counts + shift)
    values, residual = np.zeros(len(equations.sums)), equations.sums.copy()
    if start.any():
        image = equations.gram_product(start) + shift * start
        best_multiple = (start @ residual) / (start @ image)
        values, residual = best_multiple * start, residual - best_multiple * image
    objective = equations.total - values @ (equations.sums + residual)
    rounding = np.finfo(float).eps * equations.total
    direction = inverse_diagonal * residual
    size = residual @ direction
    gains: list[float] = []
    while size > rounding * np.finfo(float).eps:
        if len(gains) == max_iter:
            return RidgeSolution(values, max_iter, False)
        image = daxpy(direction, equations.gram_product(direction), a=shift)
        stride = size / (direction @ image)
        daxpy(direction, values, a=stride)
        daxpy(image, residual, a=-stride)
        gains.append(stride * size)
        objective -= gains[-1]
        recent = sum(gains[-_LOOK_BACK:])
        if len(gains) >= _LOOK_BACK and recent <= tol**2 * max(objective, rounding):
            break
        scaled = inverse_diagonal * residual
        previous, size = size, residual @ scaled
        direction = daxpy(direction, scaled, a=size / previous)
    return RidgeSolution(values, len(gains), True)


def solve_forest(
    equations: Equations, ridge: float, start: np.ndarray, tol: float, max_iter: int
) -> RidgeSolution:
    """Fit each tree alone, which has a closed form, and average them."""
    return RidgeSolution(equations.sums / (equations.counts + ridge) / equations.n_trees, 0, True)


SOLVERS = {"kernel": solve_kernel, "forest": solve_forest}
