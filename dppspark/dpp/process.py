"""A determinantal point process over n items, on arrays."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dppspark.arrays import Array, finite, numbers, positions, whole
from dppspark.dpp.columns import ColumnSampler
from dppspark.dpp.greedy import greedy_on_factor
from dppspark.dpp.kernel import Features
from dppspark.dpp.randomness import Seed, draw_keys
from dppspark.dpp.rejection import FactorSampler
from dppspark.dpp.spectral.factors import checked_side_by_side, condition, factor_of
from dppspark.dpp.spectral.spectrum import Spectrum
from dppspark.dpp.spectral.symmetric_polynomials import log_normaliser
from dppspark.errors import InputError

_NONE = np.empty(0, np.int64)
_SMALL = 10_000  # entries of a factor
_FEW_DRAWS = 32  # more than these repay a decomposition


class Process(ABC):
    """A law over sets of the items 0 to n - 1: what a DPP and every blend have in common."""

    n: int
    included: Array = _NONE  # the items that every set holds

    def sample(self, k: int | None = None, seed: Seed = 0, draws: int | None = None) -> Any:
        """Draw a set of k items, as ascending positions: (k,), or (draws, k).

        With `k=None` the size is random too, and several draws come as a list of arrays.
        """
        if draws is None:
            return self._sample(self._checked(k), draw_keys(seed, 1))[0]
        return self._sample(self._checked(k), draw_keys(seed, whole(draws, "draws", 1)))

    @abstractmethod
    def greedy(self, k: int, seed: Seed = 0) -> Array:
        """Pick k items, each raising the determinant most: (k,), in pick order.

        Only a `Mixture` uses the seed, to draw its component.
        """

    @abstractmethod
    def marginals(self, k: int | None = None) -> Array:
        """Return each item's chance of being in a sample: (n,)."""

    @abstractmethod
    def log_prob(self, items: ArrayLike, k: int | None = None) -> float:
        """Return the log chance that a sample is exactly the set `items`."""

    @abstractmethod
    def _sample(self, k: int | None, keys: Array) -> Any:
        """Draw one set for each key."""

    def _checked(self, k: int | None) -> int | None:
        return None if k is None else len(self.included) + self.free_places(k)

    def free_places(self, k: int) -> int:
        """Return how many of k items are left to choose, beside the included ones."""
        if whole(k, "k") < len(self.included):
            raise InputError(f"k = {k} is less than the {len(self.included)} included items.")
        if k > self.n:
            raise InputError(f"k = {k} is more than the {self.n} items.")
        return int(k) - len(self.included)

    def _chosen(self, items: ArrayLike, k: int | None) -> Array | None:
        """Return `items` less the included ones, or None if no sample can be that set."""
        listed = positions(items, self.n, "items")
        chosen = np.setdiff1d(listed, self.included)
        is_whole = len(chosen) + len(self.included) == len(listed) == len(set(listed))
        return chosen if is_whole and self._checked(k) in (None, len(listed)) else None

    def _with_included(self, picked: Array) -> Array:
        """Return rows of picks with the included items in front, or say that the rank is short."""
        if picked.size and picked.item(picked.argmin()) < 0:
            raise self._short_rank(picked.shape[-1], int((picked >= 0).sum(axis=-1).min()))
        if not len(self.included):
            return picked.astype(np.int64, copy=False)
        front = np.broadcast_to(self.included, (*picked.shape[:-1], len(self.included)))
        return np.concatenate([front, picked], axis=-1)

    def _as_sets(self, picked: Array) -> Array:
        sets = self._with_included(picked)
        sets.sort()
        return sets

    def _short_rank(self, free: int, rank: int) -> InputError:
        extra = len(self.included)
        return InputError(
            f"k = {free + extra} is above the kernel's rank of {rank + extra}, so no set of that "
            "size is possible. Lower k, add features, or use select(), which fills the slate."
        )


class DPP(Process):
    """The DPP with kernel `L`: a set's chance is proportional to `det(L[set, set])`.

    Kulesza and Taskar 2012, "Determinantal point processes for machine learning".

    >>> twins_and_other = DPP.from_features([[1, 0], [1, 0], [0, 1]], quality=[1, 2, 1])
    >>> twins_and_other.greedy(2).tolist()
    [1, 2]
    >>> twins_and_other.marginals(2).round(2).tolist()
    [0.2, 0.8, 1.0]
    """

    def __init__(self, factor: Array, included: Array = _NONE) -> None:
        """Take a plain float64 `B`, with `L = B B'`. See `from_features` and `from_kernel`."""
        self.factor, self.included, self.n = factor, included, len(factor)
        self.spectrum = Spectrum(factor)
        # The samplers of the latest k.
        self._rows: FactorSampler | None = None
        self._columns: ColumnSampler | None = None

    @classmethod
    def from_features(cls, features: ArrayLike, quality: ArrayLike | None = None) -> DPP:
        """Return the DPP with `L = diag(quality) F F' diag(quality)`; F is (n, d), as given."""
        rows = numbers(features, "features", 2)
        weights = np.ones(len(rows)) if quality is None else numbers(quality, "quality", 1)
        if len(weights) != len(rows) or not rows.size:
            raise InputError(
                f"features has shape {rows.shape} and quality has {len(weights)} values. "
                "Give one row and one value for each item."
            )
        factor, is_valid = checked_side_by_side(rows, weights[None])
        if not is_valid:
            finite(rows, "features")
            if finite(weights, "quality").min() < 0:
                raise InputError(f"quality: row {weights.argmin()} is negative ({weights.min()}).")
            row = np.abs(factor).max(axis=1).argmax()
            raise InputError(f"features: row {row} overflows when squared. Scale the rows down.")
        return DPP(factor)

    @classmethod
    def from_kernel(cls, kernel: ArrayLike) -> DPP:
        """Return the DPP of a symmetric, positive semidefinite (n, n) matrix."""
        matrix = finite(numbers(kernel, "kernel", 2), "kernel")
        if not matrix.size:
            raise InputError("The kernel is empty.")
        return DPP(factor_of(matrix))

    @property
    def rank(self) -> int:
        """The size of the largest possible set."""
        return self.spectrum.rank + len(self.included)

    def condition(self, include: ArrayLike = (), exclude: ArrayLike = ()) -> DPP:
        """Return this DPP given that a set holds all of `include` and none of `exclude`.

        Items keep their positions. Results hold the included items, and k counts them.
        """
        wanted = positions(include, self.n, "include")
        banned = positions(exclude, self.n, "exclude")
        included = np.array(list(dict.fromkeys([*self.included, *wanted])), np.int64)
        if len(both := np.intersect1d(included, banned)):
            raise InputError(f"Item {both[0]} is both included and excluded.")
        new = included[len(self.included) :]
        factor, added = condition(self.factor, new, np.zeros(len(new)))
        if not added.all():
            raise InputError(
                f"include: no set can hold item {new[added.argmin()]}, because it is excluded, "
                "all zero, or a combination of the other included items."
            )
        factor[banned] = 0.0
        return DPP(factor, included)

    def greedy(self, k: int, seed: Seed = 0) -> Array:
        return self._with_included(greedy_on_factor(self._features, self.free_places(k)))

    def marginals(self, k: int | None = None) -> Array:
        if k is None:
            chances = self._unconstrained_chances() @ self.spectrum.vectors**2
        else:
            chances = self.spectrum.marginals(self._within_rank(k), np.arange(self.n))
        chances[self.included] = 1.0
        return chances

    def log_prob(self, items: ArrayLike, k: int | None = None) -> float:
        if (chosen := self._chosen(items, k)) is None:
            return -np.inf
        if k is None:
            total = np.log1p(self.spectrum.values).sum()
        elif free := self._within_rank(k):
            total = log_normaliser(self.spectrum.values, free)
        else:
            total = 0.0
        return self._log_det(chosen) - float(total)

    def _sample(self, k: int | None, keys: Array) -> Any:
        if k is None:
            return self._sample_any_size(keys)
        if not (free := k - len(self.included)):
            return self._as_sets(np.empty((len(keys), 0), np.int64))
        # Near the rank few sets of rows pass, and trying costs as much as a small factor's columns.
        width = self.factor.shape[1]
        if width < 4 * free and 2 * width < free * (free - 1) and width * self.n <= _SMALL:
            return self._as_sets(self._sample_by_columns(free, keys))
        rows = self._rows
        if rows is None or rows.k != free:
            rows = self._rows = FactorSampler(self.factor, free)
        if len(picked := rows.sample(keys)) < len(keys):
            picked = np.concatenate([picked, self._sample_by_columns(free, keys[len(picked) :])])
        elif not len(self.included):
            return picked
        return self._as_sets(picked)

    def _sample_by_columns(self, free: int, keys: Array) -> Array:
        columns = self._columns
        if columns is None or columns.k != free:
            columns = self._columns = ColumnSampler(self.spectrum, free)
        if len(keys) <= _FEW_DRAWS:
            return columns.sample(keys)
        first, rest = np.split(keys, [_FEW_DRAWS])
        return np.concatenate([columns.sample(first), columns.sample_spectrally(rest)])

    def _sample_any_size(self, keys: Array) -> list[Array]:
        # The size is a sum of coins, one for each eigenvalue; given its size, a DPP is a k-DPP.
        chances = self._unconstrained_chances()
        coins = np.random.default_rng(keys[0]).random((len(keys), len(chances))) < chances
        sizes = coins.sum(axis=1) + len(self.included)
        by_size = {size: iter(self._sample(size, keys[sizes == size])) for size in set(sizes)}
        return [next(by_size[size]) for size in sizes]

    @cached_property
    def _features(self) -> Features:
        return Features.from_dense(self.factor)

    def _unconstrained_chances(self) -> Array:
        return self.spectrum.values / (1 + self.spectrum.values)

    def _within_rank(self, k: int) -> int:
        if (free := self.free_places(k)) > self.spectrum.rank:
            raise self._short_rank(free, self.spectrum.rank)
        return free

    def _log_det(self, items: Array) -> float:
        inverse = self._features.inverse_norms[items]
        if len(items) == 0:
            return 0.0
        if len(items) > self.factor.shape[1] or not inverse.all():
            return -np.inf
        pivots = np.abs(np.diag(np.linalg.qr(self.factor[items].T * inverse, mode="r")))
        return 2 * float(np.log(pivots / inverse).sum()) if pivots.min() > 1e-12 else -np.inf
