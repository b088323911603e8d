"""Everything that is chosen on a sample: encoding, scales, box, lifetime and ridge value."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dppspark.mondrian.inputs.encoding import Encoding, code_columns, scale_axes
from dppspark.mondrian.inputs.table import Schema
from dppspark.mondrian.inputs.warp import learn_warp
from dppspark.mondrian.model import FeatureMap, Trial
from dppspark.mondrian.rows import RowBlock
from dppspark.mondrian.selection.survey import SampledRows, Survey, join_sample
from dppspark.mondrian.selection.sweep import held_out, longest_lifetime, sweep
from dppspark.mondrian.settings import FeatureSettings, RegressionSettings
from dppspark.mondrian.solver.ridge import Equations, solve_kernel
from dppspark.mondrian.trees.cells import Cells
from dppspark.mondrian.trees.key_sets import distinct, probe, within_limit
from dppspark.mondrian.trees.process import Leaves, MondrianProcess

# A text column is encoded as many axes, so a sample can grow many times larger when encoded.
_MAX_SAMPLE_COORDINATES = 20_000_000
# Past this many times the sample's rows, solving on the sample first saves more than it costs.
_START_RATIO = 5


class PlanRequest(NamedTuple):
    """What the plan is made from, besides the sample."""

    survey: Survey
    schema: Schema
    settings: FeatureSettings | RegressionSettings


class SampleFit(NamedTuple):
    """The sorted keys of the cells that `rows` sampled rows occupy, and their fitted values."""

    keys: np.ndarray
    values: np.ndarray
    rows: int


@dataclass(frozen=True)
class FitPlan:
    """The choices made on the sample. The passes over all rows then find cells and values."""

    encoding: Encoding
    process: MondrianProcess
    ridge: float = 1.0
    curve: list[Trial] = field(default_factory=list)
    sample_fit: SampleFit | None = None

    def at(self, trial: Trial) -> FitPlan:
        """Return the plan with the lifetime and ridge value of `trial`."""
        process = replace(self.process, lifetime=trial.lifetime)
        return replace(self, process=process, ridge=trial.ridge, sample_fit=None)

    def feature_map(self, keys: np.ndarray) -> FeatureMap:
        """Return the feature map that numbers the cells with these `keys`."""
        return FeatureMap(self.encoding, self.process, Cells(keys, self.process.n_trees))

    def start_at(self, cells: Cells) -> np.ndarray:
        """Return the solver's first value for each of `cells`: the sample's, or else 0."""
        if self.sample_fit is None:
            return np.zeros(len(cells.keys))
        keys, values, _ = self.sample_fit
        places = np.searchsorted(keys, cells.keys).clip(max=len(keys) - 1)
        return values[places] * (keys[places] == cells.keys)

    def most_cells(self, rows: int) -> float:
        """Bound the cells of a table of `rows`. Each further row is less likely to add one."""
        if self.sample_fit is None:
            return rows * self.process.n_trees
        return rows * len(self.sample_fit.keys) / self.sample_fit.rows

    def shortened(self) -> FitPlan | None:
        """Return the best plan with a shorter lifetime, if the sweep tried one."""
        shorter = [trial for trial in self.curve if trial.lifetime < self.process.lifetime]
        return self.at(min(shorter, key=lambda trial: trial.error)) if shorter else None


def plan_fit(request: PlanRequest, parts: Iterable[SampledRows]) -> FitPlan:
    """Make the plan from the parts of the sample."""
    survey, _, settings = request
    whole = join_sample(survey.spec, parts)
    # Threads would reorder sums, and so make the scales depend on the machine's core count.
    with threadpool_limits(1):
        encoding = _coding(request, whole)
        sample = _within_memory(whole, encoding)
        encoding = _scaled(request, encoding, sample)
        points = encoding(sample.inputs)
        lower, upper = _box(encoding, points, survey)
        if isinstance(settings, FeatureSettings):
            process = MondrianProcess(
                lower, upper, settings.lifetime, settings.n_trees, settings.seed
            )
            return FitPlan(encoding, process)
        process = MondrianProcess(lower, upper, 1.0, settings.trees_for(survey.rows), settings.seed)
        sampled = survey.rows > survey.spec.size or len(sample.labels) < len(whole.labels)
        plan = _select(FitPlan(encoding, process), points, sample.labels, settings, sampled)
        if settings.method == "kernel" and survey.rows > _START_RATIO * len(points):
            labels = sample.labels - survey.label_mean
            return replace(plan, sample_fit=_fit_sample(plan, points, labels, settings))
        return plan


def _training(sample: RowBlock) -> slice:
    return slice(held_out(len(sample.labels)), None)


def _coding(request: PlanRequest, sample: RowBlock) -> Encoding:
    labelled = _training(sample) if isinstance(request.settings, RegressionSettings) else None
    return code_columns(request.schema, sample, labelled)


def _within_memory(sample: RowBlock, encoding: Encoding) -> RowBlock:
    """Keep the first rows. The validation rows were not used to fit the category encoding."""
    rows = _MAX_SAMPLE_COORDINATES // len(encoding.sources)
    return RowBlock(sample.inputs[:rows], sample.labels[:rows])


def _scaled(request: PlanRequest, encoding: Encoding, sample: RowBlock) -> Encoding:
    survey, _, settings = request
    points, training = encoding(sample.inputs), _training(sample)
    if isinstance(settings.scale, str) and settings.scale == "learned":
        return replace(encoding, warp=learn_warp(points[training], sample.labels[training]))
    return scale_axes(encoding, settings.scale, points, _box(encoding, points, survey))


def _box(encoding: Encoding, points: np.ndarray, survey: Survey) -> np.ndarray:
    """Return the corners of a box that holds the whole table, not only its sample."""
    points = np.vstack([points, encoding(survey.extremes[:, :-1])])
    return np.array([points.min(axis=0), points.max(axis=0)])


def _select(
    plan: FitPlan,
    points: np.ndarray,
    labels: np.ndarray,
    settings: RegressionSettings,
    sampled: bool,
) -> FitPlan:
    if settings.lifetime == "auto":
        process = replace(plan.process, lifetime=longest_lifetime(plan.process, points, settings))
    else:
        process = replace(plan.process, lifetime=float(settings.lifetime))
        probe(process, settings.max_cells, lambda few, share: _grown(few, points, share))
    plan = replace(plan, process=process)
    if settings.ridge != "auto":
        plan = replace(plan, ridge=float(settings.ridge))
    if "auto" not in (settings.lifetime, settings.ridge) or not held_out(len(labels)):
        return plan
    chosen, curve = sweep(plan.process, points, labels, settings, sampled)
    return replace(plan, curve=curve).at(chosen)


def _grown(process: MondrianProcess, points: np.ndarray, max_cells: int) -> list[Leaves]:
    return list(within_limit(process.grow(points), max_cells))


def _fit_sample(
    plan: FitPlan, points: np.ndarray, labels: np.ndarray, settings: RegressionSettings
) -> SampleFit:
    """Solve on the sample, for a start that halves the passes over a large table."""
    trees = _grown(plan.process, points, settings.max_cells)
    keys = distinct(np.concatenate([leaves.keys for leaves in trees]))
    equations = Equations.of(Cells(keys, len(trees)).design(trees), labels)
    solution = solve_kernel(
        equations, plan.ridge, np.zeros(len(keys)), settings.tol, settings.max_iter
    )
    return SampleFit(keys, solution.values, len(labels))
