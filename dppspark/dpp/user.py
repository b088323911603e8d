"""One user of a batch, for the work that needs their kernel decomposed."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from dppspark.compiled import compiled
from dppspark.dpp.arrays import Array
from dppspark.dpp.batch import Batch
from dppspark.dpp.caps import NO_CAPS, Caps
from dppspark.dpp.constraints import context_of
from dppspark.dpp.eigenfeatures import Eigenfeatures, apportion
from dppspark.dpp.factors import condition, side_by_side
from dppspark.dpp.kernel import EXHAUSTED, Features
from dppspark.dpp.quality import qualities
from dppspark.dpp.randomness import multinomial
from dppspark.dpp.spectrum import Spectrum


class User:
    """A user's candidates, numbered from 0, and the spectra of their kernels in their context."""

    def __init__(self, batch: Batch, index: int, k: int) -> None:
        self._batch, self._index, self._k = batch, index, k
        self.start, end = batch.lists.offsets[index : index + 2]
        self.rows = batch.lists.rows[self.start : end]
        self.key = batch.keys[index : index + 1]
        self._spectra: dict[tuple[bytes, float], Spectrum] = {}
        self.pins = batch.constraints.pins.at(index)
        self.free = k - len(self.pins)  # the places that the model fills
        self._context, self._noises = context_of(batch.constraints, index)
        rows = np.concatenate([self.rows, self._context]) if len(self._context) else self.rows
        self._directions = directions(batch.features, rows)

    def component(self, index: int, sharpness: float) -> Spectrum:
        """Return the spectrum of one component."""
        return self.kernel_mixture(np.eye(len(self._batch.lists.scores))[index], sharpness)

    def kernel_mixture(self, weights: Array, sharpness: float) -> Spectrum:
        """Return the spectrum of the weighted sum of the components, each of unit trace."""
        key = (weights.tobytes(), sharpness)
        if key not in self._spectra:
            lists, context = self._batch.lists, self._context
            each = qualities(lists, self._index, weights, sharpness, self._k, context)
            self._spectra[key] = self._spectrum(side_by_side(self._directions, each))
        return self._spectra[key]

    def parts(self, blend: str, weights: Array, sharpness: float) -> tuple[list[Spectrum], Array]:
        """Return the spectra that a blend draws on, and their weights."""
        if blend == "kernel":
            return [self.kernel_mixture(weights, sharpness)], np.ones(1)
        active = np.flatnonzero(weights)
        return [self.component(index, sharpness) for index in active.tolist()], weights[active]

    def sample(self, blend: str, weights: Array, sharpness: float, keys: Array) -> Array:
        """Draw the free places once for each key. A mixture has drawn its component already."""
        spectra, shares = self.parts(blend, weights, sharpness)
        counts = multinomial(shares[None], self.free, keys)
        return Eigenfeatures(spectra).sample(counts, keys, self.caps)

    def eigen_greedy(self, weights: Array, sharpness: float, window: int) -> Array:
        """Pick the free places greedily on the span of the components' top eigenvectors."""
        spectra, shares = self.parts("eigen", weights, sharpness)
        counts = apportion(shares, min(window or self.free, self.free))
        return Eigenfeatures(spectra).greedy(counts, self.free, self.caps, window)

    def to_rows(self, picked: Array) -> Array:
        """Turn picks, padded with -1, into catalogue rows."""
        return np.where(picked >= 0, self.rows[picked], -1)

    @cached_property
    def caps(self) -> Caps:
        """The caps on the numbered candidates, with the room that the pins leave."""
        caps = self._batch.constraints.caps
        if not len(caps.offsets):
            return NO_CAPS
        offsets, entries = _take_ragged(caps.offsets, np.concatenate([self.rows, self.pins]))
        present, groups = np.unique(caps.groups[entries], return_inverse=True)
        pinned = np.bincount(groups[offsets[len(self.rows)] :], minlength=len(present))
        return Caps(
            offsets, groups.astype(np.int32), (caps.room[present] - pinned).astype(np.int32)
        )

    def _spectrum(self, factor: Array) -> Spectrum:
        if len(self._context):
            given = np.arange(len(self.rows), len(factor))
            factor = condition(factor, given, self._noises)[0][: len(self.rows)]
            factor[np.isin(self.rows, self.pins)] = 0.0
        return Spectrum(factor)


def directions(features: Features, rows: Array) -> Array:
    """Return dense rows whose inner products are the cosines of some catalogue rows."""
    if not features.is_sparse:
        found = _unit_rows(features, rows)
        return found if found.shape[1] <= len(rows) else _narrow_factor(found @ found.T)
    offsets, entries = _take_ragged(features.offsets, rows)
    present, columns = np.unique(features.columns[entries], return_inverse=True)
    values = features.values[entries] * np.repeat(features.inverse_norms[rows], np.diff(offsets))
    matrix = sparse.csr_array((values, columns, offsets), shape=(len(rows), len(present)))
    if len(present) <= len(rows):
        return matrix.toarray()
    return _narrow_factor((matrix @ matrix.T).toarray())


def _narrow_factor(cosines: Array) -> Array:
    """Return a factor with as many columns as the rank, by pivoted Cholesky."""
    lower, order, rank, _ = lapack.dpstrf(cosines.T, tol=EXHAUSTED, lower=1)
    return np.ascontiguousarray(np.tril(lower)[np.argsort(order), :rank])


def _take_ragged(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Return the offsets of some rows put end to end, and where their entries are now."""
    lengths = offsets[rows + 1] - offsets[rows]
    taken = np.concatenate([[0], np.cumsum(lengths)])
    return taken, np.arange(taken[-1]) + np.repeat(offsets[rows] - taken[:-1], lengths)


@compiled
def _unit_rows(features: Features, rows: Array) -> Array:
    found = np.empty((len(rows), features.dense.shape[1]))
    for item in range(len(rows)):
        row = rows[item]
        for column in range(found.shape[1]):
            found[item, column] = features.dense[row, column] * features.inverse_norms[row]
    return found
