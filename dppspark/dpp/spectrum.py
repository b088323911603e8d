"""The eigenvalues of a kernel `B B'`, and those of its eigenvectors that are asked for."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from dppspark.compiled import compiled, leaf
from dppspark.dpp.arrays import Array
from dppspark.dpp.subsets import inclusion

_EPSILON = float(np.finfo(np.float64).eps)
# Eigenvectors are found one at a time only if their eigenvalues are this far from any other,
# relative to the largest. Closer ones need one orthogonal basis, fixed before any is chosen.
_SEPARATED = 1e-9


class Spectrum:
    """The spectrum of `B B'`, from the smaller of `B B'` and `B' B`, tridiagonalised once."""

    def __init__(self, factor: Array) -> None:
        self._factor = factor
        self._dual = factor.shape[1] < factor.shape[0]
        self._gram = factor.T @ factor if self._dual else factor @ factor.T
        side = len(self._gram)
        if side > 1:
            self._reflectors, self._diagonal, self._band, self._tau, _ = lapack.dsytrd(
                self._gram.T, lower=1, lwork=32 * side
            )
            self._all_values = lapack.dsterf(self._diagonal, self._band)[0][::-1].copy()
        else:
            self._all_values = self._gram.ravel()
        noise = self._all_values[0] * max(side, 16) * _EPSILON if side else 0.0
        self.rank = int(np.count_nonzero(self._all_values > noise))
        self.values = self._all_values[: self.rank]  # descending

    def vectors_at(self, indices: Array) -> Array:
        """Return the unit eigenvectors of `values[indices]`, as rows."""
        if "vectors" in self.__dict__ or not self._separated(indices):
            return self.vectors[indices]
        return self._by_twisting(indices)

    @cached_property
    def vectors(self) -> Array:
        """All the unit eigenvectors, as rows: (rank, n)."""
        if self._separated(everything := np.arange(self.rank)):
            return self._by_twisting(everything)
        return self._on_items(np.linalg.eigh(self._gram)[1].T[::-1][: self.rank].copy())

    def marginals(self, k: int) -> Array:
        """Return each item's chance of being in a sample of the k-DPP, for k up to the rank."""
        if k == 0:
            return np.zeros(len(self._factor))
        return inclusion(self.values, k) @ self.vectors**2

    def _separated(self, indices: Array) -> bool:
        return len(self._gram) > 1 and len(indices) > 0 and _apart(self._all_values, indices)

    def _by_twisting(self, indices: Array) -> Array:
        found = _tridiagonal_vectors(self._diagonal, self._band, self.values[indices])
        found[:, 1:] = lapack.dormqr(
            "L", "N", self._reflectors[1:, :-1], self._tau, found[:, 1:].T, len(indices)
        )[0].T
        return self._on_items(found)

    def _on_items(self, found: Array) -> Array:
        return _unit_rows(found @ self._factor.T if self._dual else found)


@compiled
def _apart(values: Array, indices: Array) -> bool:
    for index in indices:
        for other in (index - 1, index + 1):
            inside = 0 <= other < len(values)
            if inside and abs(values[index] - values[other]) <= _SEPARATED * values[0]:
                return False
    return True


@compiled
def _unit_rows(vectors: Array) -> Array:
    for row in range(len(vectors)):
        square = 0.0
        for column in range(vectors.shape[1]):
            square += vectors[row, column] ** 2
        scale = 1 / np.sqrt(square)
        for column in range(vectors.shape[1]):
            vectors[row, column] *= scale
    return vectors


@leaf
def _eliminate(diagonal: Array, band: Array, shifts: Array, pivots: Array, direction: int) -> None:
    """Write the pivots of `T - shift`, for all shifts at once, going down (1) or up (-1)."""
    side = len(diagonal)
    tiny = _EPSILON**2 * shifts[0]  # stands in for a pivot of exactly 0
    for position in range(side):
        i = position if direction > 0 else side - 1 - position
        before = i - direction if position else i
        coupling = band[min(i, before)] ** 2 if position else 0.0
        for j in range(len(shifts)):
            pivot = diagonal[i] - shifts[j] - coupling / pivots[before, j]
            pivots[i, j] = pivot if abs(pivot) > tiny else tiny


@compiled
def _tridiagonal_vectors(diagonal: Array, band: Array, values: Array) -> Array:
    """Return eigenvectors of a tridiagonal matrix by twisted factorisation (Dhillon and Parlett).

    This is one step of inverse iteration, from the coordinate where the eigenvector is largest.
    """
    side, count = len(diagonal), len(values)
    down, up, vectors = np.ones((side, count)), np.ones((side, count)), np.empty((count, side))
    _eliminate(diagonal, band, values, down, 1)
    _eliminate(diagonal, band, values, up, -1)
    for j in range(count):
        twist, least = 0, np.inf
        for i in range(side):
            size = abs(down[i, j] + up[i, j] - (diagonal[i] - values[j]))
            if size < least:
                twist, least = i, size
        vectors[j, twist] = 1.0
        for i in range(twist - 1, -1, -1):
            vectors[j, i] = -band[i] / down[i, j] * vectors[j, i + 1]
        for i in range(twist + 1, side):
            vectors[j, i] = -band[i - 1] / up[i, j] * vectors[j, i - 1]
    return vectors
