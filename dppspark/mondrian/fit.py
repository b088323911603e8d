"""The fit, written once over `Rows`: survey, plan on a sample, find the cells, solve."""

import operator
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dppspark.mondrian.cells import Cells, TooManyCells, too_many_cells, unite, within_limit
from dppspark.mondrian.design import Design
from dppspark.mondrian.groups import add_counts, count_groups
from dppspark.mondrian.model import FeatureMap, Model
from dppspark.mondrian.plan import Plan, Request, make_plan
from dppspark.mondrian.process import Leaves
from dppspark.mondrian.ridge import SOLVERS, Equations
from dppspark.mondrian.rows import Block, Rows
from dppspark.mondrian.settings import FeatureSettings, Settings
from dppspark.mondrian.survey import Draw, Survey, sample_block, survey_blocks
from dppspark.mondrian.table import Schema, check_finite

# With more cells than this, few rows share one, and the diagonal preconditions well enough.
_MAX_GROUPED_CELLS = 2_000_000
_QUICK_CELLS, _PROBE_TREES, _PROBE_MARGIN = 500_000, 3, 1.25


class Grown(NamedTuple):
    """A block of rows, with its cells still known by their keys."""

    trees: list[Leaves]
    labels: np.ndarray
    groups: np.ndarray | None


class Numbered(NamedTuple):
    """A block of rows, ready for the solver."""

    design: Design
    labels: np.ndarray
    groups: np.ndarray | None


def survey_rows(rows: Rows, settings: FeatureSettings | Settings) -> Survey:
    """Make the first pass over the rows."""
    return rows.reduce(survey_blocks, Draw(settings.sample_rows, settings.seed), Survey.merge)


def fit_features(
    rows: Rows, survey: Survey, schema: Schema, settings: FeatureSettings
) -> FeatureMap:
    """Find the cells that the rows occupy."""
    plan = _plan(rows, Request(survey, schema, settings))
    if _may_overflow(survey, settings.n_trees, settings.max_cells):
        _probe(rows, plan, settings.max_cells)
    return plan.feature_map(_all_keys(rows, plan, settings.max_cells))


def fit_model(rows: Rows, survey: Survey, schema: Schema, settings: Settings) -> Model:
    """Choose the scales, lifetime and ridge value on a sample, then fit all the rows."""
    plan, features, grown = _plan_within_limit(rows, survey, schema, settings)
    intercept = survey.label_sum / survey.rows
    designs = grown.map(_design_block, (features.cells, intercept), keep=True)
    del grown
    equations = _equations(designs, features.cells, plan.grouping is not None)
    solution = SOLVERS[settings.method](
        equations, plan.ridge, None, settings.tol, settings.max_iter
    )
    return Model(
        features=features,
        values=solution.values,
        intercept=float(intercept),
        ridge=plan.ridge,
        method=settings.method,
        rows=survey.rows,
        iterations=solution.iterations,
        converged=solution.converged,
        curve=plan.curve,
    )


def warn_unless_converged(model: Model) -> None:
    """Warn if the solver ran out of iterations."""
    if not model.converged:
        from sklearn.exceptions import ConvergenceWarning  # slow to import, and workers never warn

        warnings.warn(unconverged(model), ConvergenceWarning, stacklevel=3)


def unconverged(model: Model) -> str:
    """Say that the solver ran out of iterations, and what to do."""
    return (
        f"The Mondrian solver had not converged after {model.iterations} iterations. "
        "Raise max_iter, tol or ridge."
    )


def _plan(rows: Rows, request: Request) -> Plan:
    check_finite(request.survey.extremes, [*request.schema.names, "label"])
    return rows.map(sample_block, request.survey, keep=False).together(make_plan, request)


def _plan_within_limit(
    rows: Rows, survey: Survey, schema: Schema, settings: Settings
) -> tuple[Plan, FeatureMap, Rows]:
    """Plan and grow. If the whole table fills too many cells, shorten a chosen lifetime."""
    limit, chosen = settings.max_cells, settings.lifetime == "auto"
    risky = _may_overflow(survey, settings.trees_for(survey.rows), limit)
    if risky and not chosen:
        unswept = Request(survey, schema, replace(settings, ridge=1.0))
        _probe(rows, _plan(rows, unswept), limit)
    plan = _plan(rows, Request(survey, schema, settings))
    while True:
        try:
            if risky and chosen:
                _probe(rows, plan, limit)
            return plan, *_occupy(rows, plan, limit)
        except TooManyCells:
            if (shorter := plan.shortened()) is None:
                raise
            plan = shorter


def _may_overflow(survey: Survey, n_trees: int, max_cells: int) -> bool:
    """Tell whether the limit can be passed, and would take long to reach."""
    return survey.rows * n_trees > max_cells > _QUICK_CELLS and n_trees > 2 * _PROBE_TREES


def _probe(rows: Rows, plan: Plan, max_cells: int) -> None:
    """Refuse early if the first few trees take well over their share of `max_cells`."""
    share = int(_PROBE_MARGIN * max_cells * _PROBE_TREES / plan.process.n_trees)
    try:
        _all_keys(rows, replace(plan, process=replace(plan.process, n_trees=_PROBE_TREES)), share)
    except TooManyCells:
        raise too_many_cells(max_cells) from None


def _all_keys(rows: Rows, plan: Plan, max_cells: int) -> np.ndarray:
    return rows.reduce(_grow_keys, (plan, max_cells), partial(_merge_keys, max_cells))


def _occupy(rows: Rows, plan: Plan, max_cells: int) -> tuple[FeatureMap, Rows]:
    grown = rows.map(_grow_block, (plan, max_cells), keep=False)
    keys = grown.reduce(_occupied_keys, max_cells, partial(_merge_keys, max_cells))
    return plan.feature_map(keys), grown


def _grow_block(shared: tuple[Plan, int], block: Block) -> Grown:
    plan, max_cells = shared
    points = plan.encoding(block.inputs)
    trees = list(within_limit(plan.process.grow(points), max_cells))
    return Grown(trees, block.labels, plan.grouping(points) if plan.grouping else None)


def _occupied_keys(max_cells: int, blocks: Iterable[Grown]) -> np.ndarray:
    return unite((_keys(block.trees, max_cells) for block in blocks), max_cells)


def _grow_keys(shared: tuple[Plan, int], blocks: Iterable[Block]) -> np.ndarray:
    """Return the keys of the occupied cells, holding only one tree's rows at a time."""
    plan, max_cells = shared
    grown = (plan.process.grow(plan.encoding(block.inputs)) for block in blocks)
    return unite((_keys(trees, max_cells) for trees in grown), max_cells)


def _keys(trees: Iterable[Leaves], max_cells: int) -> np.ndarray:
    return np.concatenate([leaves.keys for leaves in within_limit(trees, max_cells)])


def _merge_keys(max_cells: int, *parts: np.ndarray) -> np.ndarray:
    return unite(parts, max_cells)


def _design_block(shared: tuple[Cells, float], block: Grown) -> Numbered:
    cells, intercept = shared
    return Numbered(cells.design(block.trees), block.labels - intercept, block.groups)


def _equations(designs: Rows, cells: Cells, grouped: bool) -> Equations:
    moments = designs.reduce(_moments, len(cells.keys), operator.add)
    counts, sums = np.split(moments[:-1], 2)
    product = partial(designs.reduce, _gram_product, merge=operator.add)
    grouped &= len(cells.keys) <= _MAX_GROUPED_CELLS
    by_group = designs.reduce(_count_groups, None, add_counts) if grouped else None
    return Equations(product, counts, sums, moments[-1], cells.n_trees, by_group)


def _count_groups(_: None, blocks: Iterable[Any]) -> csr_array:
    return reduce(add_counts, (count_groups(block.design, block.groups) for block in blocks))


def _moments(cells: int, blocks: Iterable[Numbered]) -> np.ndarray:
    """Return C'1, C'y and y'y, end to end."""
    moments = np.zeros(2 * cells + 1)
    for design, labels, _ in blocks:
        design.scatter(np.ones(len(labels)), moments[:cells])
        design.scatter(labels, moments[cells:-1])
        moments[-1] += labels @ labels
    return moments


def _gram_product(values: np.ndarray, blocks: Iterable[Numbered]) -> np.ndarray:
    product = np.zeros(len(values))
    for design, _, _ in blocks:
        design.scatter(design.gather(values), product)
    return product
