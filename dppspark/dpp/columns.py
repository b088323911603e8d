"""Exact k-DPP samples by rejection on the columns of a factor, which works where its rows fail.

By Cauchy and Binet, `det(L_S)` is the sum of `det(B[S, J])^2` over sets J of k columns. So a sample
is a J from the k-DPP of `B' B`, then a sample of the projection on the span of those columns. `B Q`
is a factor too for any orthogonal `Q`. At most k reflections leave the columns that matter so
nearly orthogonal that most proposals are accepted, however alike the items are.
"""

from functools import cached_property

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf
from dppspark.dpp.caps import NO_CAPS, Caps
from dppspark.dpp.rejection import row_coins, sample_on_factor
from dppspark.dpp.simd import new_rows
from dppspark.dpp.spectral.eigenfeatures import Eigenfeatures
from dppspark.dpp.spectral.householder import gather
from dppspark.dpp.spectral.products import inner, transpose
from dppspark.dpp.spectral.projection import NO_GRAM, NO_RESERVE, sample_spans
from dppspark.dpp.spectral.spectrum import Spectrum, noise


class ColumnSampler:
    """Samples of one k-DPP, from columns or else from eigenvectors. Short ones end in -1s."""

    def __init__(self, spectrum: Spectrum, k: int) -> None:
        self._spectrum, self.k, self._columns = spectrum, k, None
        if k * k <= 4 * len(spectrum.factor):  # k random columns pass with `exp(-k^2 / 2n)`
            self._columns = _turned_columns(spectrum.factor, k)

    def sample(self, keys: Array, caps: Caps = NO_CAPS) -> Array:
        """Draw k items for each key."""
        if self._columns is None:
            return self.sample_spectrally(keys, caps)
        choices, vectors = sample_on_factor(*self._columns, keys, True), self._columns[0]
        picked, sizes = sample_spans(vectors, NO_GRAM, choices, NO_RESERVE, *caps, keys)
        if sizes[sizes.argmin()] < self.k:
            picked[sizes < self.k] = self.sample_spectrally(keys[sizes < self.k], caps)
        return picked

    def sample_spectrally(self, keys: Array, caps: Caps = NO_CAPS) -> Array:
        """Draw them from eigenvectors, which need no rejection."""
        return self._eigenfeatures.sample(np.full((len(keys), 1), self.k), keys, caps)

    @cached_property
    def _eigenfeatures(self) -> Eigenfeatures:
        return Eigenfeatures([self._spectrum])


@leaf
def _longest(squares: Array) -> tuple[int, float]:
    """Return where the greatest is, the first if they tie within rounding, and the sum."""
    best, trace = 0, 0.0
    for row in range(len(squares)):
        best = row if squares[row] > squares[best] * (1 + 1e-9) else best
        trace += squares[row]
    return best, trace


@leaf
def _turn(columns: Array, count: int, squares: Array, u: Array, places: int) -> bool:
    """Gather `B' b`, for the longest column b, into the last. Say whether that was worth doing.

    It is a step of the power method, and leaves the others orthogonal to b. There is no need if the
    eigenvalue that it finds, `|B' b|^2 / |b|^2`, is well under one place's share of the trace.
    """
    (pivot, trace), growth = _longest(squares), 0.0
    for row in range(len(squares)):
        u[row] = inner(columns[row], columns[pivot], count) / squares[pivot]
        growth += u[row] ** 2
    if not growth * squares[pivot] >= 0.7 * trace / places:  # or if all are 0
        return False
    gather(columns, u[: len(squares)], count)
    for row in range(len(squares)):
        squares[row] = inner(columns[row], columns[row], count)
    return True


@compiled
def _turned_columns(factor: Array, k: int) -> tuple[Array, Array, Array, Array]:
    """Return the columns of `B Q` as padded rows, then their coins, which leave out mere noise."""
    count, width = factor.shape
    columns, squares, u = new_rows(width, count), np.empty(width), np.empty(width)
    transpose(factor[:, :width], columns[:, :count])
    for row in range(width):
        squares[row] = inner(columns[row], columns[row], count)
    for done in range(min(k, width - 1)):
        if not _turn(columns, count, squares[: width - done], u, k - done):
            break
    floor = squares[_longest(squares)[0]] * noise(min(count, width))
    for row in range(width):
        squares[row] *= squares[row] > floor
    inverse_norms, tails, table = row_coins(squares, k)
    return columns, inverse_norms, tails, table
