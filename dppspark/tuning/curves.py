"""Expected clicks as a function of the blend's weights, with little or no simulation.

They are the sum of the clicked items' inclusion probabilities. For a k-DPP those are exact. For an
eigenmixture, given the eigenvectors J, the sum is `trace(inv(G_JJ) H_JJ)`, with `G = V V'` and
`H = V diag(clicks) V'`. Its mean `f(s)` given the counts does not depend on the weights, so the
whole curve is `sum_s Mult(s; weights) f(s)`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from dppspark.arrays import Array
from dppspark.dpp.randomness import multinomial, spawn
from dppspark.dpp.simplex import composition_count, compositions, multinomial_masses
from dppspark.dpp.spectral.eigenfeatures import Eigenfeatures
from dppspark.dpp.spectral.spectrum import Spectrum


class ClickCurve:
    """The expected clicks in a sample of k items from a blend.

    `clicks` is (n, labels): several kinds of click are scored at once. `component(m)` gives a
    component's spectrum, and `summed(weights)` that of their kernel mixture.
    """

    def __init__(
        self,
        blend: str,
        component: Callable[[int], Spectrum],
        summed: Callable[[Array], Spectrum],
        clicks: Array,
        k: int,
    ) -> None:
        self._blend, self._component, self._summed = blend, component, summed
        self._k, self._clicked = k, np.flatnonzero(clicks.any(axis=1))
        self._clicks = clicks[self._clicked].astype(np.float64)
        self._singles: dict[int, Array] = {}
        self._supports: dict[tuple[int, ...], tuple[Eigenfeatures, Array]] = {}

    def __call__(self, points: Array, draws: int, root: Array) -> Array:
        """Return (points, labels) clicks; NaN where the weights allow no set of k items.

        An eigenmixture spends about `draws` choices of eigenvectors on each point.
        """
        found = np.empty((len(points), self._clicks.shape[1]))
        for support, rows in by_support(points):
            weights = points[rows][:, support]
            if len(support) == 1 or self._blend == "mixture":
                found[rows] = weights @ [self._alone(index) for index in support]
            elif self._blend == "kernel":
                found[rows] = [self._exact(self._summed(point)) for point in points[rows]]
            else:
                found[rows] = self._eigenmixture(support, weights, draws, root)
        return found

    def _exact(self, spectrum: Spectrum) -> Array:
        if spectrum.rank < self._k:
            return np.full(self._clicks.shape[1], np.nan)
        return spectrum.marginals(self._k, self._clicked) @ self._clicks

    def _alone(self, index: int) -> Array:
        if index not in self._singles:
            self._singles[index] = self._exact(self._component(index))
        return self._singles[index]

    def eigenfeatures(self, support: tuple[int, ...]) -> tuple[Eigenfeatures, Array]:
        """Return the eigenfeatures of some components, and `H` for each label, flattened."""
        if support not in self._supports:
            features = Eigenfeatures([self._component(index) for index in support])
            at_clicks = features.vectors[:, self._clicked]
            grams = [((at_clicks * label) @ at_clicks.T).ravel() for label in self._clicks.T]
            self._supports[support] = features, np.array(grams)
        return self._supports[support]

    def _eigenmixture(
        self, support: tuple[int, ...], weights: Array, draws: int, root: Array
    ) -> Array:
        features, click_grams = self.eigenfeatures(support)

        def mean(choices: Array, masses: Array) -> Array:
            inverse, size = features.mean_inverse(choices, masses)
            return click_grams @ inverse.ravel() * (1.0 if size == self._k else np.nan)

        if composition_count(self._k, len(support)) > 4 * len(weights) + 16:
            keys, masses = spawn(root, draws), np.full(draws, 1 / draws)
            each = (multinomial(point[None].copy(), self._k, keys) for point in weights)
            return np.array([mean(features.choose(counts, keys), masses) for counts in each])

        def given(counts: Array, key: Array) -> Array:
            only = support[counts.argmax()]
            if counts.max() == self._k <= self._component(only).rank:
                return self._alone(only)
            return mean(*features.choices(counts, draws, key))

        splits = compositions(self._k, len(support))
        means = list(map(given, splits, spawn(root, len(splits))[:, None], strict=True))
        return multinomial_masses(splits, weights) @ means


def by_support(points: Array) -> Iterator[tuple[tuple[int, ...], list[int]]]:
    """Yield each set of components that some points weight, with those points' rows."""
    rows: dict[tuple[int, ...], list[int]] = {}
    for row, point in enumerate(points.tolist()):
        rows.setdefault(tuple(m for m, weight in enumerate(point) if weight), []).append(row)
    return iter(rows.items())
