"""What a fit produces: a map from rows to features, and values for the cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
lazy from matplotlib.figure import Figure

from dppspark.mondrian.inputs.encoding import Encoding
from dppspark.mondrian.solver.design import equal_rows
from dppspark.mondrian.trees.cells import Cells
from dppspark.mondrian.trees.process import MondrianProcess
lazy from dppspark.mondrian.plot import plot_curve  # Matplotlib is slow to import


class Trial(NamedTuple):
    """One point of the validation curve. `error` is the root mean square on the held-out rows."""

    lifetime: float
    ridge: float
    cells: int
    error: float


@dataclass(frozen=True)
class FeatureMap:
    """Raw inputs (rows, columns) to Mondrian features."""

    encoding: Encoding
    process: MondrianProcess
    cells: Cells

    def columns(self, inputs: np.ndarray) -> np.ndarray:
        """Return (rows, trees): the feature column of each row's cell in each tree."""
        kind = np.int32 if self.cells.n_columns < 2**31 else np.int64
        columns = np.empty((self.process.n_trees, len(inputs)), kind)
        for part, points in self.encoding.in_blocks(inputs):
            self.cells.fill_columns(self.process.grow(points), columns[:, part])
        return columns.T

    def matrix(self, inputs: np.ndarray) -> csr_matrix:
        """Return the sparse features, whose rows have unit length."""
        value = self.process.n_trees**-0.5
        return csr_matrix(equal_rows(self.columns(inputs), value, self.cells.n_columns))


@dataclass(frozen=True)
class Model:
    """A fitted regression: a row's prediction is `intercept` plus the `values` of its cells."""

    features: FeatureMap
    values: np.ndarray
    intercept: float
    ridge: float
    method: str
    rows: int
    iterations: int
    converged: bool
    curve: list[Trial]

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Return a prediction for each row of raw inputs."""
        predictions = np.full(len(inputs), self.intercept)
        for part, points in self.features.encoding.in_blocks(inputs):
            trees = self.features.process.grow(points)
            self.features.cells.add_up(trees, self.values, predictions[part])
        return predictions

    @property
    def weights(self) -> np.ndarray:
        """The weight of each feature column."""
        cells = self.features.cells
        weights = np.zeros(cells.n_columns)
        weights[cells.own_columns] = self.values * cells.n_trees**0.5
        return weights

    @property
    def importances(self) -> np.ndarray:
        """Each input column's share of the box's sides, and so of the first cuts."""
        process = self.features.process
        widths = np.bincount(self.features.encoding.sources, process.upper - process.lower)
        return widths / (widths.sum() or 1)

    @property
    def validation_error(self) -> float | None:
        """The error of the trial that was chosen, if there was a choice."""
        chosen = self.features.process.lifetime, self.ridge
        return next((trial.error for trial in self.curve if trial[:2] == chosen), None)

    def curve_frame(self) -> pd.DataFrame:
        """Return the validation curve as a table."""
        return pd.DataFrame(self.curve, columns=Trial._fields)

    def plot_curve(self) -> Figure:
        """Draw the validation curve."""
        return plot_curve(self.curve_frame(), self.features.process.lifetime, self.ridge)
