"""From a score to the chance of a hit, learned from earlier scores and what followed them."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from dppspark.arrays import Array

_HITS_PER_BIN, _MOST_BINS = 25, 40


@dataclass(frozen=True)
class Calibration:
    """A rising, piecewise linear curve through `(scores[i], chances[i])`."""

    scores: tuple[float, ...]
    chances: tuple[float, ...]

    @classmethod
    def fit(cls, scores: Array, hits: Array) -> Calibration:
        """Fit by centred isotonic regression (Oron and Flournoy 2017), on bins of equal hits."""
        known = np.isfinite(scores)
        levels, which, counts = np.unique(scores[known], return_inverse=True, return_counts=True)
        found = np.bincount(which, hits[known], len(levels))
        bins = np.clip(found.sum() // _HITS_PER_BIN, 2, _MOST_BINS)
        labels = (found.cumsum() - found) * bins // max(found.sum(), 1)
        starts = np.unique(labels, return_index=True)[1]
        sizes = np.add.reduceat(counts, starts)
        pooled = isotonic_regression(np.add.reduceat(found, starts) / sizes, weights=sizes)
        blocks = pooled.blocks[:-1]
        centres = np.add.reduceat(levels * counts, starts[blocks]) / pooled.weights
        return cls(tuple(centres.tolist()), tuple(pooled.x[blocks].tolist()))

    def __call__(self, scores: Array) -> Array:
        """Return the chances, in the order of the scores. A missing score, -inf, stays missing.

        Past its ends the curve keeps its slope at first, and then bends toward 0 and toward 1.
        """
        (low, *_, high), (least, *_, most) = self.scores, self.chances
        first, last = (np.diff(self.chances) / np.diff(self.scores))[[0, -1]]
        with np.errstate(invalid="ignore"):
            below, above = np.maximum(low - scores, 0) * first, np.maximum(scores - high, 0) * last
            chances = np.interp(scores, self.scores, self.chances)
            chances += _bent(above, min(most, 1 - most)) - _bent(below, least)
        return np.where(scores > -np.inf, chances, -np.inf)


def _bent(rise: Array, room: float) -> Array:
    return rise * room / np.maximum(rise + room, 1e-300)
