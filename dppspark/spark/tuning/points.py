"""A list of settings that tuning compares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Points:
    """Settings to try: point p is `blend[p]` with `weights[p]` at `diversity[p]`."""

    blend: np.ndarray
    weights: np.ndarray
    diversity: np.ndarray

    @classmethod
    def product(cls, blend: str, weights: np.ndarray, diversities: Sequence[float]) -> "Points":
        """Return every row of `weights` at every diversity."""
        return cls(
            np.full(len(weights) * len(diversities), blend),
            np.tile(weights, (len(diversities), 1)),
            np.repeat(np.asarray(diversities, dtype=np.float64), len(weights)),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Points"]) -> "Points":
        """Join lists of points."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.blend)

    def __getitem__(self, rows: np.ndarray) -> "Points":
        return Points(self.blend[rows], self.weights[rows], self.diversity[rows])

    @property
    def is_top_k(self) -> np.ndarray:
        """Which points are plain top-k on the weighted scores."""
        return np.isin(self.blend, ("kernel", "soft")) & (self.diversity == 0)
