"""The passes that find the cells' values: the sums that the solver needs, and its products."""

import operator
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dppspark.mondrian.rows import LocalRows, Rows
from dppspark.mondrian.settings import RegressionSettings
from dppspark.mondrian.solver.design import Design
from dppspark.mondrian.solver.ridge import SOLVERS, Equations, RidgeSolution
from dppspark.mondrian.trees.cells import Cells
from dppspark.mondrian.trees.growth import GrownBlock


class DesignBlock(NamedTuple):
    """A block of rows, ready for the solver."""

    design: Design
    labels: np.ndarray


class RidgeProblem(NamedTuple):
    """What the solver needs besides the rows. `start` is a first value for each cell."""

    start: np.ndarray
    n_trees: int
    ridge: float
    settings: RegressionSettings


def number_block(shared: tuple[Cells, float], block: GrownBlock) -> Iterator[DesignBlock]:
    """Replace a block's keys with the numbers of these cells, and centre its labels."""
    cells, intercept = shared
    yield DesignBlock(cells.design(block.trees), block.labels - intercept)


def solve(problem: RidgeProblem, designs: Rows) -> RidgeSolution:
    """Find the cells' values, with a pass over the `DesignBlock` blocks for each step."""
    start, n_trees, ridge, settings = problem
    moments = designs.reduce(_moments, len(start), operator.add)
    counts, sums = np.split(moments[:-1], 2)
    product = partial(designs.reduce, _gram_product, merge=operator.add)
    equations = Equations(product, counts, sums, moments[-1], n_trees)
    # Threads would reorder sums, and these short ones only keep them spinning.
    with threadpool_limits(1):
        return SOLVERS[settings.method](equations, ridge, start, settings.tol, settings.max_iter)


def solve_blocks(problem: RidgeProblem, blocks: Iterable[DesignBlock]) -> RidgeSolution:
    """Solve in this process."""
    return solve(problem, LocalRows(blocks))


def _moments(cells: int, blocks: Iterable[DesignBlock]) -> np.ndarray:
    """Return C'1, C'y and y'y, end to end."""
    moments = np.zeros(2 * cells + 1)
    for design, labels in blocks:
        design.scatter(np.ones(len(labels)), moments[:cells])
        design.scatter(labels, moments[cells:-1])
        moments[-1] += labels @ labels
    return moments


def _gram_product(values: np.ndarray, blocks: Iterable[DesignBlock]) -> np.ndarray:
    product = np.zeros(len(values))
    for design, _ in blocks:
        design.scatter(design.gather(values), product)
    return product
