"""The settings of a fit, which every interface shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from dppspark.errors import InputError, did_you_mean
from dppspark.mondrian.trees.process import MAX_TREES

Auto = Literal["auto"]
Scale = str | Sequence[float] | np.ndarray | None
SCALES = ("learned", "minmax", "standard", "none")
METHODS = ("kernel", "forest")


@dataclass(frozen=True)
class FeatureSettings:
    """How rows become features. `dppspark.MondrianFeatures` describes each setting."""

    n_trees: int = 100
    lifetime: float = 1.0
    scale: Scale = None
    seed: int = 0
    sample_rows: int = 100_000
    max_cells: int = 20_000_000

    def __post_init__(self) -> None:
        _check_shared(self, auto=False)
        if isinstance(self.scale, str) and self.scale == "learned":
            raise InputError(
                "scale: 'learned' needs labels, which features do not have. "
                "Use 'minmax' or 'standard', or fit a MondrianRegressor."
            )


@dataclass(frozen=True)
class RegressionSettings:
    """How a regression is fitted. `dppspark.MondrianRegressor` describes each setting."""

    n_trees: int | Auto = "auto"
    lifetime: float | Auto = "auto"
    ridge: float | Auto = "auto"
    scale: Scale = "learned"
    method: str = "kernel"
    max_lifetime: float | None = None
    seed: int = 0
    sample_rows: int = FeatureSettings.sample_rows
    max_cells: int = FeatureSettings.max_cells
    tol: float = 0.05
    max_iter: int = 2000

    def __post_init__(self) -> None:
        _check_shared(self, auto=True)
        _check_number("ridge", self.ridge, Real, auto=True)
        _check_number("tol", self.tol, Real)
        _check_number("max_iter", self.max_iter, Integral)
        _check_choice("method", self.method, METHODS)
        if self.max_lifetime is not None:
            _check_number("max_lifetime", self.max_lifetime, Real)

    def trees_for(self, rows: int) -> int:
        """Return the number of trees. Left to choose, a small table can afford more."""
        if self.n_trees != "auto":
            return self.n_trees
        return min(max(round(25_000 / rows**0.5), 100), 500)


def _check_shared(settings: FeatureSettings | RegressionSettings, auto: bool) -> None:
    _check_number("n_trees", settings.n_trees, Integral, auto)
    _check_number("lifetime", settings.lifetime, Real, auto)
    _check_number("sample_rows", settings.sample_rows, Integral)
    _check_number("max_cells", settings.max_cells, Integral)
    if settings.n_trees != "auto" and settings.n_trees >= MAX_TREES:
        raise InputError(
            f"n_trees: {settings.n_trees:,} is too many; the limit is {MAX_TREES - 1:,}."
        )
    if isinstance(settings.scale, str):
        _check_choice("scale", settings.scale, SCALES)
    elif settings.scale is not None:
        factors = np.asarray(settings.scale)
        numeric = factors.ndim == 1 and factors.dtype.kind in "iuf"
        if not (numeric and np.all(np.isfinite(factors) & (factors >= 0))):
            raise InputError(
                f"scale: found {settings.scale!r}; give a name, or a factor of 0 or more a column."
            )


def _check_number(name: str, value: Any, kind: type[Any], auto: bool = False) -> None:
    if auto and isinstance(value, str) and value == "auto":
        return
    if isinstance(value, bool) or not isinstance(value, kind) or not 0 < value < np.inf:
        wanted = "whole number" if kind is Integral else "finite number"
        other = ", or 'auto'" if auto else ""
        raise InputError(f"{name}: found {value!r}; give a {wanted} above 0{other}.")


def _check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name}: found {value!r} {did_you_mean(str(value), choices)}.")
