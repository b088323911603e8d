"""The scikit-learn estimators."""

from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
lazy from matplotlib.figure import Figure

from dppspark.errors import InputError
from dppspark.mondrian.fit import fit_features, fit_model, survey_rows, warn_unless_converged
from dppspark.mondrian.inputs.table import Schema
from dppspark.mondrian.model import FeatureMap, Model
from dppspark.mondrian.rows import LocalRows
from dppspark.mondrian.settings import Auto, FeatureSettings, RegressionSettings, Scale
from dppspark.mondrian.storage import model_from_bytes, to_bytes

RandomState = int | np.random.RandomState | np.random.Generator | None


class _Estimator(BaseEstimator):
    """What both estimators do with their parameters and their input."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> dict[str, Any]:
        settings = self.get_params()
        state = settings.pop("random_state")
        if isinstance(state, np.random.Generator):
            state = state.integers(2**31)
        elif not isinstance(state, Integral):
            state = check_random_state(state).randint(2**31)
        return settings | {"seed": int(state)}

    def _read(self, X: ArrayLike, schema: Schema | None = None) -> tuple[np.ndarray, Schema]:
        """Return raw inputs. Without a `schema`, they are training rows, which set it."""
        reset = schema is None
        if isinstance(X, pd.DataFrame) and X.size:
            validate_data(self, X, reset=reset, skip_check_array=True)
            named = hasattr(self, "feature_names_in_")
            schema = schema or Schema.of(
                X if named else X.set_axis(Schema.numbered(X.shape[1]).names, axis=1)
            )
            return schema.matrix(X), schema
        try:
            inputs = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        except ValueError as error:
            if str(error).startswith("Complex data"):
                raise InputError("X: Complex data not supported. Pass real numbers.") from None
            if "convert string" not in str(error):
                raise
            raise InputError(f"X: {error}. Pass text columns in a pandas DataFrame.") from None
        if schema and any(schema.text):
            return schema.matrix(pd.DataFrame(inputs)), schema
        return inputs, schema or Schema.numbered(inputs.shape[1])


class MondrianFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """Sparse random features whose inner product tends to exp(-lifetime * |x - x'|_1).

    Each row has one entry of 1 / sqrt(n_trees) in each tree, inside or outside the training range.
    See Balog et al., "The Mondrian Kernel", 2016.

    Args:
        n_trees: The number of partitions. The kernel's error shrinks as 1 / sqrt(n_trees).
        lifetime: The inverse width of the kernel.
        scale: None, "minmax", "standard", or a factor for each column.
        random_state: The seed. The same seed and rows give the same features on Spark.
        sample_rows: How many rows set the medians, categories and standard deviations.
        max_cells: The most cells, over all trees, that the training rows may occupy.

    Example:
        >>> features = MondrianFeatures(n_trees=2000).fit_transform([[0.0, 0.0], [0.3, 0.4]])
        >>> round(float((features @ features.T)[0, 1]), 1)  # exp(-0.7)
        0.5
    """

    def __init__(
        self,
        n_trees: int = FeatureSettings.n_trees,
        lifetime: float = FeatureSettings.lifetime,
        scale: Scale = FeatureSettings.scale,
        random_state: RandomState = FeatureSettings.seed,
        *,
        sample_rows: int = FeatureSettings.sample_rows,
        max_cells: int = FeatureSettings.max_cells,
    ) -> None:
        self.n_trees = n_trees
        self.lifetime = lifetime
        self.scale = scale
        self.random_state = random_state
        self.sample_rows = sample_rows
        self.max_cells = max_cells

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Give a column to each cell that `X` (rows, columns) occupies. `y` is ignored."""
        settings = FeatureSettings(**self._settings())
        inputs, schema = self._read(X)
        rows = LocalRows.of(inputs, np.zeros(len(inputs)))
        self.map_: FeatureMap = fit_features(rows, survey_rows(rows, settings), schema, settings)
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        """Return the sparse features of `X`."""
        check_is_fitted(self)
        return self.map_.matrix(self._read(X, self.map_.encoding.schema)[0])

    def apply(self, X: ArrayLike) -> np.ndarray:
        """Return (rows, n_trees): the column of each row's entry in each tree."""
        check_is_fitted(self)
        return self.map_.columns(self._read(X, self.map_.encoding.schema)[0])

    @property
    def _n_features_out(self) -> int:
        return self.map_.cells.n_columns


class MondrianRegressor(RegressorMixin, _Estimator):
    """Ridge regression on Mondrian features, which chooses its own scales, lifetime and ridge.

    `X` may hold NaN and, as a pandas DataFrame, text, categories, booleans and times.

    Args:
        n_trees: The number of partitions. "auto" is 500 for small tables, down to 100 for large.
        lifetime: The inverse width of the kernel, on the scaled inputs.
        ridge: The penalty on the squared weights, against the sum of squared errors.
        scale: "learned", "minmax", "standard", None, or a factor for each column.
        random_state: The seed. The same seed and rows give the same model on Spark.
        method: "kernel" fits all trees jointly; "forest" fits each alone and averages them.
        max_lifetime: Where the sweep ends. By default, where cells hold about four rows.
        sample_rows: How many rows choose the scales, lifetime and ridge. A fifth of them validate.
        max_cells: The most cells, over all trees, that the training rows may occupy.
        tol: The solver stops when the fit moves by less than this share of its error.
        max_iter: After this many iterations the solver stops, and warns.

    Example:
        >>> X = np.random.default_rng(0).uniform(size=(500, 2))
        >>> y = np.sin(6 * X[:, 0])
        >>> MondrianRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.99
        True
    """

    def __init__(
        self,
        n_trees: int | Auto = RegressionSettings.n_trees,
        lifetime: float | Auto = RegressionSettings.lifetime,
        ridge: float | Auto = RegressionSettings.ridge,
        scale: Scale = RegressionSettings.scale,
        random_state: RandomState = RegressionSettings.seed,
        *,
        method: str = RegressionSettings.method,
        max_lifetime: float | None = RegressionSettings.max_lifetime,
        sample_rows: int = RegressionSettings.sample_rows,
        max_cells: int = RegressionSettings.max_cells,
        tol: float = RegressionSettings.tol,
        max_iter: int = RegressionSettings.max_iter,
    ) -> None:
        self.n_trees = n_trees
        self.lifetime = lifetime
        self.ridge = ridge
        self.scale = scale
        self.random_state = random_state
        self.method = method
        self.max_lifetime = max_lifetime
        self.sample_rows = sample_rows
        self.max_cells = max_cells
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit labels `y` (rows,) on inputs `X` (rows, columns)."""
        settings = RegressionSettings(**self._settings())
        inputs, schema = self._read(X)
        labels = check_array(
            column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y"
        )
        check_consistent_length(inputs, labels)
        rows = LocalRows.of(inputs, labels)
        self._set_fitted(fit_model(rows, survey_rows(rows, settings), schema, settings))
        warn_unless_converged(self.model_)
        return self

    def _set_fitted(self, model: Model) -> None:
        self.model_ = model
        self.lifetime_, self.ridge_ = model.features.process.lifetime, model.ridge
        self.n_trees_, self.n_cells_ = model.features.process.n_trees, len(model.values)
        self.intercept_, self.feature_importances_ = model.intercept, model.importances
        self.n_iter_, self.converged_ = max(model.iterations, 1), model.converged
        self.curve_ = model.curve_frame()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return a prediction for each row of `X`."""
        inputs = self._read_new(X)
        return self.model_.predict(inputs)

    def features(self, X: ArrayLike) -> csr_matrix:
        """Return the sparse features of `X`. Predictions are `features @ weights_ + intercept_`."""
        inputs = self._read_new(X)
        return self.model_.features.matrix(inputs)

    def _read_new(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._read(X, self.model_.features.encoding.schema)[0]

    @property
    def weights_(self) -> np.ndarray:
        """The weight of each column of `features`."""
        return self.model_.weights

    def plot_curve(self) -> Figure:
        """Return a Matplotlib figure of the validation error against the lifetime."""
        check_is_fitted(self)
        return self.model_.plot_curve()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which is versioned and holds no pickles."""
        check_is_fitted(self)
        Path(path).write_bytes(to_bytes(self.model_))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote, ready to predict."""
        model = model_from_bytes(Path(path).read_bytes(), str(path))
        process, schema = model.features.process, model.features.encoding.schema
        estimator = cls(process.n_trees, random_state=process.seed, method=model.method)
        estimator._set_fitted(model)
        estimator.n_features_in_ = len(schema.names)
        if schema.names != Schema.numbered(len(schema.names)).names:
            estimator.feature_names_in_ = np.array(schema.names, dtype=object)
        return estimator
