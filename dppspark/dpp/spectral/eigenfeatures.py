"""The eigenmixture of Foulds and Görür: a slate from the span of several kernels' eigenvectors.

With one component it is the k-DPP, so this is the spectral sampler of every blend.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, combinations, product
from math import comb, prod

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled
from dppspark.dpp.caps import NO_CAPS, Caps
from dppspark.dpp.greedy import greedy_on_factor
from dppspark.dpp.kernel import Features
from dppspark.dpp.randomness import EIGENVECTORS, spawn
from dppspark.dpp.spectral.projection import (
    NO_GRAM,
    NO_RESERVE,
    add_inverses,
    sample_spans,
    span_basis,
)
from dppspark.dpp.spectral.spectrum import Spectrum
from dppspark.dpp.spectral.symmetric_polynomials import coins_for, last_head
from dppspark.hashing import child_key


class Eigenfeatures:
    """The eigenvectors of some components, numbered end to end.

    `counts` say how many to take from each component, and a *choice* says which.
    """

    def __init__(self, spectra: Sequence[Spectrum]) -> None:
        self.spectra = spectra
        values = [spectrum.values for spectrum in spectra]
        self._bounds = [0, *accumulate(map(len, values))]
        self.starts, self.values = np.array(self._bounds), np.concatenate(values)

    @cached_property
    def vectors(self) -> Array:
        return np.concatenate([spectrum.vectors for spectrum in self.spectra])

    @cached_property
    def gram(self) -> Array:
        return self.vectors @ self.vectors.T

    def reserve(self, k: int) -> Array:
        """Return the stand-ins for a choice that is short: all the first eigenvectors, then the
        second ones, and so on. If they do not span k directions, nothing does."""
        table = self.starts[:-1] + np.arange(k)[:, None]
        return table[table < self.starts[1:]]

    def choose(self, counts: Array, keys: Array) -> Array:
        """Draw a choice for each row of `counts`, in proportion to its product of eigenvalues."""
        return _choose(self.values, self.starts, counts, keys)

    def sample(self, counts: Array, keys: Array, caps: Caps = NO_CAPS) -> Array:
        """Draw a slate for each row of `counts`. Short ones end in -1s."""
        choices = self.choose(counts, keys)
        k = choices.shape[1]
        if len(choices) == 1 and k and choices[0, -1] >= 0 and "gram" not in self.__dict__:
            few, own = self._vectors_of(choices[0]), np.arange(k)[None]
            picked, sizes = sample_spans(few, NO_GRAM, own, NO_RESERVE, *caps, keys)
            if sizes[0] == k:
                return picked
        return sample_spans(self.vectors, self.gram, choices, self.reserve(k), *caps, keys)[0]

    def greedy(self, counts: Array, k: int, caps: Caps = NO_CAPS, window: int = 0) -> Array:
        """Pick k items greedily on the span of each component's top eigenvectors."""
        size = int(counts.sum())
        ends = np.minimum(self.starts[:-1] + counts, self.starts[1:])
        top = np.concatenate(list(map(np.arange, self.starts[:-1], ends, strict=True)))
        few = self._vectors_of(top)
        basis = span_basis(few, NO_GRAM, np.arange(len(top)), NO_RESERVE)
        if len(basis) < size:
            choice = np.append(top, np.full(size - len(top), -1))
            basis = span_basis(self.vectors, self.gram, choice, self.reserve(size))
        factor = np.where((basis**2).sum(axis=0) > 1e-20, basis, 0.0).T.copy()  # drop mere noise
        return greedy_on_factor(Features.from_dense(factor), k, caps, window)

    def choice_count(self, counts: Array) -> int:
        """Return how many choices there are for one row of counts."""
        ranks = (spectrum.rank for spectrum in self.spectra)
        return prod(comb(rank, min(rank, s)) for rank, s in zip(ranks, counts, strict=True))

    def choices(self, counts: Array, draws: int, root: Array) -> tuple[Array, Array]:
        """Return choices for one row of counts and their chances: all of them if there are at
        most `draws`, else that many random ones."""
        if self.choice_count(counts) > draws:
            drawn = self.choose(np.tile(counts, (draws, 1)), spawn(root, draws))
            return drawn, np.full(draws, 1 / draws)
        parts = [
            combinations(range(start, end), min(end - start, s))
            for start, end, s in zip(self.starts, self.starts[1:], counts, strict=False)
        ]
        listed = np.array([sum(choice, ()) for choice in product(*parts)], np.int64)
        logs = np.log(self.values)[listed].sum(axis=1)
        masses = np.exp(logs - logs.max())
        missing = int(counts.sum()) - listed.shape[1]
        return np.pad(listed, ((0, 0), (0, missing)), constant_values=-1), masses / masses.sum()

    def mean_inverse(self, choices: Array, masses: Array) -> tuple[Array, int]:
        """Return `A` such that `diag(V' A V)` are the marginals, and the size of the slates."""
        total = np.zeros_like(self.gram)
        size = add_inverses(self.gram, choices, masses, self.reserve(choices.shape[1]), total)
        return total, size

    def marginals(self, choices: Array, masses: Array, items: Array) -> tuple[Array, int]:
        """Return the items' chances, averaged over choices, and the size of the slates."""
        (inverse, size), columns = self.mean_inverse(choices, masses), self.vectors[:, items]
        return np.einsum("ri,ri->i", inverse @ columns, columns), size

    def _vectors_of(self, choice: Array) -> Array:
        """Return just the eigenvectors of a choice, whose components come in order."""
        few = np.empty((len(choice), len(self.spectra[0].factor)))
        for spectrum, start in zip(self.spectra, self._bounds, strict=False):
            spectrum.write_vectors(choice, start, few)
        return few


def apportion(weights: Array, k: int) -> Array:
    """Split k in proportion to `weights`, by largest remainder; a tie goes to the earlier."""
    shares = np.round(weights * k, 9)
    counts = shares.astype(np.int64)
    counts[np.argsort(np.round(counts - shares, 9), kind="stable")[: k - counts.sum()]] += 1
    return counts


@compiled
def _choose(values: Array, starts: Array, counts: Array, keys: Array) -> Array:
    k = 0
    for count in counts[0]:
        k += count
    choices, filled = np.full((len(keys), k), -1, np.int64), np.zeros(len(keys), np.int64)
    state = np.empty(1, np.uint64)
    for component in range(counts.shape[1]):
        start, rank = starts[component], starts[component + 1] - starts[component]
        for size in range(1, min(k, rank) + 1):
            first = 0
            while first < len(keys) and min(counts[first, component], rank) != size:
                first += 1
            if first == len(keys):
                continue
            coins = coins_for(values[start : start + rank], size)
            for draw in range(first, len(keys)):
                if min(counts[draw, component], rank) == size:
                    state[0], end = child_key(keys[draw], EIGENVECTORS + component), rank
                    for needed in range(size, 0, -1):
                        end = last_head(coins, end, needed, state)
                        choices[draw, filled[draw] + needed - 1] = start + end
                    filled[draw] += size
    return choices
