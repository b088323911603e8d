"""The eigenvalues of a kernel `B B'`, and those of its eigenvectors that are asked for."""

from functools import cached_property

import numpy as np

from dppspark.arrays import Array, plain
from dppspark.compiled import compiled, leaf
from dppspark.dpp.simd import new_rows
from dppspark.dpp.spectral.householder import (
    BAND,
    DIAGONAL,
    SCALE,
    SPARE_ROWS,
    VALUES,
    reflect,
    tridiagonalise,
)
from dppspark.dpp.spectral.marginals import marginals
from dppspark.dpp.spectral.products import add_gram, multiply_into_rows, transpose
from dppspark.dpp.spectral.tridiagonal import eigenvalues, eigenvectors

_EPSILON = float(np.finfo(np.float64).eps)
# Eigenvectors are found one at a time only if their eigenvalues are this far from any other,
# relative to the largest. Closer ones need one orthogonal basis, fixed before any is chosen.
_SEPARATED = 1e-9


class Spectrum:
    """The spectrum of `B B'`, from the smaller of `B B'` and `B' B`.

    That is tridiagonalised once, when first needed.
    """

    def __init__(self, factor: Array) -> None:
        self.factor = (
            np.ascontiguousarray(factor, np.float64) if factor.size else np.zeros((len(factor), 1))
        )
        self._parts: tuple[Array, Array] | None = None

    @property
    def values(self) -> Array:
        """The eigenvalues above noise, descending."""
        return self._form_and_values()[1]

    @property
    def rank(self) -> int:
        return len(self.values)

    def write_vectors(self, choice: Array, start: int, rows: Array) -> None:
        """Write a row for each of this spectrum's unit eigenvectors that is in `choice`.

        They are numbered from `start`, and are next to each other there.
        """
        form, values = self._form_and_values()
        end = start + len(values)
        if "vectors" in self.__dict__ or not _singly(form, self.factor, choice, start, end, rows):
            own = (start <= choice) & (choice < end)
            rows[own] = self.vectors[choice[own] - start]

    @cached_property
    def vectors(self) -> Array:
        """All the unit eigenvectors, as rows: (rank, n)."""
        factor, rank = self.factor, self.rank
        found, dual = np.empty((rank, len(factor))), factor.shape[1] <= len(factor)
        if _singly(self._form_and_values()[0], factor, np.arange(rank), 0, rank, found):
            return found
        found = np.linalg.eigh(factor.T @ factor if dual else factor @ factor.T)[1].T[::-1][:rank]
        found = found @ factor.T if dual else found
        return np.ascontiguousarray(found / np.linalg.norm(found, axis=1, keepdims=True))

    def marginals(self, k: int, items: Array) -> Array:
        """Return some items' chances of being in a sample of the k-DPP, for k up to the rank."""
        if k == 0:
            return np.zeros(len(items))
        return marginals(*self._form_and_values(), self.factor, plain(items, np.int64), k)

    def _form_and_values(self) -> tuple[Array, Array]:
        if self._parts is None:
            self._parts = _decompose(self.factor)
        return self._parts


@leaf
def noise(side: int) -> float:
    """Return the share of a Gram matrix's largest eigenvalue that rounding alone could give."""
    return max(side, 16) * _EPSILON


@leaf
def _normalise(gram: Array, side: int) -> float:
    """Divide a Gram matrix by its largest entry, and return that."""
    top = 1e-300
    for i in range(side):
        top = max(top, gram[i, i])
    inverse = 1 / top
    for i in range(side):
        for j in range(gram.shape[1]):
            gram[i, j] *= inverse
    return top


@compiled
def _decompose(factor: Array) -> tuple[Array, Array]:
    """Return the form of the Gram matrix, and the eigenvalues above noise at their true scale."""
    side, rank = min(factor.shape), 0
    form, values = new_rows(side + SPARE_ROWS, side), np.empty(side)
    add_gram(factor, form)
    form[SCALE, 0] = _normalise(form, side)
    tridiagonalise(form)
    eigenvalues(form[DIAGONAL], form[BAND], values)
    for i in range(side):
        form[VALUES, i] = values[i]
        rank += values[i] > form[VALUES, 0] * noise(side)
        values[i] *= form[SCALE, 0]
    return form, values[:rank]


@leaf
def _apart(values: Array, index: int) -> bool:
    above = values[index - 1] - values[index] if index else np.inf
    below = values[index] - values[index + 1] if index + 1 < len(values) else np.inf
    return min(above, below) > _SEPARATED * values[0]


@leaf
def _make_unit(vectors: Array) -> None:
    for row in range(len(vectors)):
        square = 0.0
        for column in range(vectors.shape[1]):
            square += vectors[row, column] ** 2
        scale = 1 / np.sqrt(square)
        for column in range(vectors.shape[1]):
            vectors[row, column] *= scale


@compiled
def _singly(form: Array, factor: Array, choice: Array, start: int, end: int, rows: Array) -> bool:
    """Do the work of `write_vectors`, unless one is in a cluster. Say whether it was done."""
    side, chosen, count, last = min(factor.shape), np.empty(len(choice)), 0, 0
    for slot in range(len(choice)):
        if start <= choice[slot] < end:
            if not _apart(form[VALUES, :side], choice[slot] - start):
                return False
            chosen[count], count, last = form[VALUES, choice[slot] - start], count + 1, slot + 1
    columns = eigenvectors(form[DIAGONAL, :side], form[BAND], chosen[:count])
    reflect(form, columns, count, np.bool_(False))
    own = rows[last - count : last]
    if side == factor.shape[1]:
        multiply_into_rows(factor, columns, own)
    else:
        transpose(columns[:side, :count], own[:, :side])
    _make_unit(own)
    return True
