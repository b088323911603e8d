"""A list of settings that tuning compares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dppspark.slates.strategies import STRATEGIES


@dataclass(frozen=True)
class Points:
    """Settings to try: point p is `blend[p]` with `weights[p]` at `diversity[p]`.

    A diversity of NaN stands for the precision budget.
    """

    blend: np.ndarray
    weights: np.ndarray
    diversity: np.ndarray

    @classmethod
    def product(cls, blend: str, weights: np.ndarray, diversities: Sequence[float]) -> Points:
        """Return every row of `weights` at every diversity."""
        return cls(
            np.full(len(weights) * len(diversities), blend),
            np.tile(weights, (len(diversities), 1)),
            np.repeat(np.asarray(diversities, dtype=np.float64), len(weights)),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Points]) -> Points:
        """Join lists of points."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def top_k(cls, weights: np.ndarray) -> Points:
        """Return plain top-k at every row of `weights`."""
        return cls.product("kernel", weights, [0])

    @classmethod
    def budgeted(cls, blend: str, weights: np.ndarray) -> Points:
        """Return every row of `weights` under the budget."""
        return cls.product(blend, weights, [np.nan])

    def find(self, point: Points) -> int | None:
        """Return the position of a single point, if it is here."""
        same = (self.blend == point.blend) & np.isclose(self.weights, point.weights).all(axis=1)
        same &= np.isclose(self.diversity, point.diversity, equal_nan=True)
        return int(same.argmax()) if same.any() else None

    def including(self, point: Points) -> Points:
        """Return these points, with a single one added if it is new."""
        return Points.concatenate([self, point]) if self.find(point) is None else self

    def __len__(self) -> int:
        return len(self.blend)

    def __getitem__(self, rows: np.ndarray | list[int]) -> Points:
        return Points(self.blend[rows], self.weights[rows], self.diversity[rows])

    @property
    def is_top_k(self) -> np.ndarray:
        """Which points are plain top-k on the weighted scores."""
        draws = np.array([STRATEGIES[blend].draws_component for blend in self.blend], bool)
        return ~draws & (self.diversity == 0)

    @property
    def is_budgeted(self) -> np.ndarray:
        """Which points spend the precision budget."""
        return np.isnan(self.diversity)
