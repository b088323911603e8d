"""The steps of a fit, on arrays or on Spark.

Survey the table, choose the settings on a sample, find the occupied cells, and solve for their
values.
"""

import warnings

lazy from sklearn.exceptions import ConvergenceWarning  # slow to import, and workers never warn

from dppspark.errors import InputError
from dppspark.mondrian.inputs.table import Schema, check_finite
from dppspark.mondrian.model import FeatureMap, Model
from dppspark.mondrian.rows import Rows
from dppspark.mondrian.selection.plan import FitPlan, PlanRequest, plan_fit
from dppspark.mondrian.selection.survey import SampleSpec, Survey, sample_block, survey_blocks
from dppspark.mondrian.settings import FeatureSettings, RegressionSettings
from dppspark.mondrian.solver.passes import RidgeProblem, number_block, solve, solve_blocks
from dppspark.mondrian.trees.growth import find_cells, grow_rows, probe_rows
from dppspark.mondrian.trees.key_sets import TooManyCells

# One process holds the sample, or a block, at about 6 bytes for each row in each tree.
_MAX_HELD = 1_000_000_000


def survey_rows(rows: Rows, settings: FeatureSettings | RegressionSettings) -> Survey:
    """Make the first pass over the rows."""
    return rows.reduce(survey_blocks, SampleSpec(settings.sample_rows, settings.seed), Survey.merge)


def fit_features(
    rows: Rows, survey: Survey, schema: Schema, settings: FeatureSettings
) -> FeatureMap:
    """Find the cells that the rows occupy."""
    plan = _plan(rows, PlanRequest(survey, schema, settings))
    probe_rows(rows, survey.rows, plan, settings.max_cells)
    return find_cells(rows, plan, settings.max_cells)


def fit_model(
    rows: Rows,
    survey: Survey,
    schema: Schema,
    settings: RegressionSettings,
    solve_together: bool = False,
) -> Model:
    """Choose the scales, lifetime and ridge value on a sample, then fit all the rows.

    With `solve_together`, one process holds all the rows' cell numbers and runs the solver.
    """
    _check_trees(survey, settings)
    plan, features, grown = _plan_within_limit(rows, survey, schema, settings)
    designs = grown.flat_map(number_block, (features.cells, survey.label_mean), keep=True)
    del grown
    problem = RidgeProblem(
        plan.start_at(features.cells), plan.process.n_trees, plan.ridge, settings
    )
    solution = (
        designs.together(solve_blocks, problem) if solve_together else solve(problem, designs)
    )
    return Model(
        features=features,
        values=solution.values,
        intercept=survey.label_mean,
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
        warnings.warn(unconverged(model), ConvergenceWarning, stacklevel=3)


def unconverged(model: Model) -> str:
    """Say that the solver ran out of iterations, and what to do."""
    return (
        f"The Mondrian solver had not converged after {model.iterations} iterations. "
        "Raise max_iter, tol or ridge."
    )


def _check_trees(survey: Survey, settings: RegressionSettings) -> None:
    rows, trees = min(survey.rows, survey.spec.size), settings.trees_for(survey.rows)
    if rows * trees > _MAX_HELD:
        raise InputError(
            f"n_trees: {trees:,} trees on a sample of {rows:,} rows pass the limit of "
            f"{_MAX_HELD:,} rows times trees. Use at most {_MAX_HELD // rows:,}; a few hundred "
            "are usual."
        )


def _plan(rows: Rows, request: PlanRequest) -> FitPlan:
    check_finite(request.survey.extremes, [*request.schema.names, "label"])
    return rows.flat_map(sample_block, request.survey, keep=False).together(plan_fit, request)


def _plan_within_limit(
    rows: Rows, survey: Survey, schema: Schema, settings: RegressionSettings
) -> tuple[FitPlan, FeatureMap, Rows]:
    """Plan and grow. If the whole table fills too many cells, shorten a chosen lifetime."""
    plan = _plan(rows, PlanRequest(survey, schema, settings))
    while True:
        try:
            probe_rows(rows, survey.rows, plan, settings.max_cells)
            return plan, *grow_rows(rows, plan, settings.max_cells)
        except TooManyCells:
            if (shorter := plan.shortened()) is None:
                raise
            plan = shorter
