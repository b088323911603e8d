"""The three blends of Foulds and Görür, "Diverse personalization with DPP eigenmixtures"."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from dppspark.arrays import Array, simplex, whole
from dppspark.dpp.process import DPP, Process
from dppspark.dpp.randomness import Seed, draw_keys, multinomial, root_key
from dppspark.dpp.simplex import composition_count, compositions, multinomial_masses
from dppspark.dpp.spectral.eigenfeatures import Eigenfeatures, apportion
from dppspark.dpp.spectral.projection import log_chances
from dppspark.errors import InputError

# An eigenmixture's choices of eigenvectors are enumerated up to this many, and drawn past it.
MAX_CHOICES = 20_000


class Mixture(Process):
    """Draw a component by its weight, then a set from that component alone (Algorithm 2a)."""

    def __init__(self, components: Sequence[DPP], weights: ArrayLike | None = None) -> None:
        self.components, self.weights, self._active, self._shares = _weighted(components, weights)
        self.n, self.included = components[0].n, components[0].included

    def greedy(self, k: int, seed: Seed = 0) -> Array:
        return self._active[self._draw_components(draw_keys(seed, 1))[0]].greedy(k)

    def marginals(self, k: int | None = None) -> Array:
        return self._shares @ [component.marginals(k) for component in self._active]

    def log_prob(self, items: ArrayLike, k: int | None = None) -> float:
        logs = [component.log_prob(items, k) for component in self._active]
        return float(logsumexp(logs + np.log(self._shares)))

    def _sample(self, k: int | None, keys: Array) -> Any:
        drawn = self._draw_components(keys)
        if len(keys) == 1:
            return self._active[drawn[0]]._sample(k, keys)
        sets = {m: iter(self._active[m]._sample(k, keys[drawn == m])) for m in set(drawn)}
        merged = [next(sets[m]) for m in drawn]
        return merged if k is None else np.array(merged)

    def _draw_components(self, keys: Array) -> Array:
        return multinomial(self._shares[None], 1, keys).argmax(axis=1)


class KernelMixture(DPP):
    """The DPP of the weighted sum of the components' kernels, as they are (Algorithm 2b)."""

    def __init__(self, components: Sequence[DPP], weights: ArrayLike | None = None) -> None:
        self.components, self.weights, active, shares = _weighted(components, weights)
        factors = [np.sqrt(share) * p.factor for share, p in zip(shares, active, strict=True)]
        super().__init__(np.concatenate(factors, axis=1), components[0].included)


class Eigenmixture(Process):
    """Draw eigenvectors from each component, then k items from their span (Algorithm 3).

    How many come from each is `Mult(weights, k)`, or the fixed `counts`. Where the drawn ones span
    fewer than k directions, the components' leading eigenvectors make up the number, in turn.

    `marginals` and `log_prob` are exact up to 20,000 choices of eigenvectors. Past that they are
    Monte Carlo estimates from 20,000 draws, the same at every call.
    """

    def __init__(
        self,
        components: Sequence[DPP],
        weights: ArrayLike | None = None,
        counts: Sequence[int] | None = None,
    ) -> None:
        if weights is not None and counts is not None:
            raise InputError("Give an eigenmixture weights or counts, not both.")
        self.counts = None if counts is None else np.array([whole(s, "counts") for s in counts])
        if self.counts is not None and len(self.counts) != len(components):
            raise InputError(f"counts: found {len(self.counts)} for {len(components)} components.")
        given = weights if counts is None else self.counts
        self.components, self.weights, self._active, self._shares = _weighted(components, given)
        self.n, self.included = components[0].n, components[0].included

    def greedy(self, k: int | None = None, seed: Seed = 0) -> Array:
        size = self._size(k)
        return self._with_included(self._eigenfeatures.greedy(apportion(self._shares, size), size))

    def marginals(self, k: int | None = None) -> Array:
        size = self._size(k)
        chances, rank = self._eigenfeatures.marginals(*self._choices(size), np.arange(self.n))
        if rank < size:
            raise self._short_rank(size, rank)
        chances[self.included] = 1.0
        return chances

    def log_prob(self, items: ArrayLike, k: int | None = None) -> float:
        size, features = self._size(k), self._eigenfeatures
        if (chosen := self._chosen(items, size + len(self.included))) is None:
            return -np.inf
        self.greedy(k)  # raises if the rank is short
        if size == 0:
            return 0.0
        choices, masses = self._choices(size)
        columns = np.ascontiguousarray(features.vectors[:, chosen])
        logs = log_chances(columns, features.gram, choices, features.reserve(size))
        return float(logsumexp(logs, b=masses))

    def _sample(self, k: int | None, keys: Array) -> Array:
        picked = self._eigenfeatures.sample(self._draw_counts(self._size(k), keys), keys)
        return self._as_sets(picked)

    @cached_property
    def _eigenfeatures(self) -> Eigenfeatures:
        return Eigenfeatures([component.spectrum for component in self._active])

    def _size(self, k: int | None) -> int:
        """Return the number of eigenfeatures in a set of k items."""
        if self.counts is None:
            if k is None:
                raise InputError("An eigenmixture with weights needs k: it has no size of its own.")
            return self.free_places(k)
        fixed = int(self.counts.sum()) + len(self.included)
        if k not in (None, fixed):
            raise InputError(f"k = {k}, but the counts {self.counts.tolist()} give {fixed} items.")
        return self.free_places(fixed)

    def _draw_counts(self, size: int, keys: Array) -> Array:
        if self.counts is None:
            return multinomial(self._shares[None], size, keys)
        return np.tile(self.counts[self.counts > 0], (len(keys), 1))

    def _choices(self, size: int) -> tuple[Array, Array]:
        """Return choices of eigenvectors and their chances: all, or a sample if there are many."""
        features, parts = self._eigenfeatures, len(self._active)
        if self.counts is not None:
            return features.choices(self.counts[self.counts > 0], MAX_CHOICES, root_key(0))
        if composition_count(size, parts) <= MAX_CHOICES:
            splits = compositions(size, parts)
            if sum(map(features.choice_count, splits)) <= MAX_CHOICES:
                each = [features.choices(split, MAX_CHOICES, root_key(0)) for split in splits]
                chances = multinomial_masses(splits, self._shares)
                masses = [
                    chance * within for chance, (_, within) in zip(chances, each, strict=True)
                ]
                return np.concatenate([choices for choices, _ in each]), np.concatenate(masses)
        keys = draw_keys(0, MAX_CHOICES)
        choices = features.choose(self._draw_counts(size, keys), keys)
        return choices, np.full(len(keys), 1 / len(keys))


def _weighted(
    components: Sequence[DPP], weights: ArrayLike | None
) -> tuple[list[DPP], Array, list[DPP], Array]:
    """Check a blend. Return its components and weights, then just those with a positive weight."""
    if not len(components) or not all(isinstance(component, DPP) for component in components):
        raise InputError("A blend needs a list of one or more DPPs.")
    first = components[0]
    for other in components:
        if other.n != first.n:
            sizes = sorted({component.n for component in components})
            raise InputError(f"Components must cover the same items, but have {sizes} items.")
        if other.included is not first.included and set(other.included) != set(first.included):
            raise InputError("Components must be conditioned to include the same items.")
    scaled = simplex(weights, len(components))
    active = list(compress(components, scaled.tolist()))
    return (
        list(components),
        scaled,
        active,
        scaled if len(active) == len(scaled) else scaled[scaled > 0],
    )
