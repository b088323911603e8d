"""Candidates valued on one scale for all users, so that items can be given prices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dppspark.arrays import Array
from dppspark.errors import InputError
from dppspark.slates.batch import Batch
from dppspark.slates.choose import Slates, choose_slates
from dppspark.slates.lists import Lists
from dppspark.slates.spec import SlateSpec


@dataclass(frozen=True)
class Offer:
    """What users choose from.

    Attributes:
        weights: (users, components), summing to 1.
        values: (components, total) each candidate's worth to its user, less any price.
        diversity: (users,), for use where there is no `strength`.
        spending: (users,) whose values are probabilities. Only those have prices and a strength.
        strength: What variety is worth on the scale of the values, the same for every user.
    """

    batch: Batch
    spec: SlateSpec
    weights: Array
    values: Array
    diversity: Array
    spending: Array
    strength: float | None = None

    @classmethod
    def of(
        cls, batch: Batch, spec: SlateSpec, weights: Array, diversity: Array, probable: Array
    ) -> Offer:
        """Give every component the spread of the user's probabilities, or of their only score.

        `probable` marks each user's components that are probabilities: (users, components).
        """
        lists, usable = batch.lists, batch.usable_weights(weights)
        measure = probable | (len(lists.raw) == 1)
        spreads = (lists.spreads * _shares(usable, measure)).sum(axis=1) + ~measure.any(axis=1)
        values = lists.scores * per_candidate(lists, spreads)
        return cls(batch, spec, usable, values, diversity, probable.sum(axis=1) > 0)

    def less(self, prices: Array) -> Offer:
        """Take a price off each candidate."""
        return replace(self, values=self.values - prices)

    def only(self, entries: Array) -> Offer:
        """Keep the candidates at the ascending `entries`, and every user."""
        lists = self.batch.lists
        offsets, raw = np.searchsorted(entries, lists.offsets), lists.raw.take(entries, axis=1)
        batch = self.batch._replace(lists=Lists.of(offsets, lists.rows[entries], raw))
        return replace(self, batch=batch, values=self.values.take(entries, axis=1))

    @cached_property
    def ranked(self) -> tuple[Batch, Array]:
        """The batch that ranks by the values, and each user's diversity.

        A strategy divides a user's scores by their spread, and multiplies them by
        `(1 - diversity) / diversity`. Making that `spread / strength` undoes the division.
        """
        batch = self.batch.rescored(self.values)
        if self.strength is None:
            return batch, self.diversity
        first = batch.lists.spreads[:, 0]
        widening = np.ones(batch.users)  # from standard deviations to the strategy's own spread
        np.divide(self.spec.strategy.spread(batch), first, out=widening, where=first > 0)
        spreads = (batch.lists.spreads * self.weights).sum(axis=1) * widening
        by_strength = self.strength / np.maximum(self.strength + spreads, 1e-300)
        return batch, np.where(self.spending, by_strength, self.diversity)

    def choose(self) -> Slates:
        """Return each user's slate."""
        batch, diversity = self.ranked
        return choose_slates(batch, self.spec, self.weights, diversity)


def per_candidate(lists: Lists, by_user: Array) -> Array:
    """Repeat each user's value, along the last axis, for each of their candidates."""
    return np.repeat(by_user, np.diff(lists.offsets), axis=-1)


def blended(lists: Lists, values: Array, weights: Array) -> Array:
    """Return each candidate's sum of (components, total) `values`, by its user's `weights`."""
    return (values * per_candidate(lists, weights.T)).sum(axis=0)


def probabilities(lists: Lists, scores: Array, weights: Array, probable: Array) -> Array:
    """Return each candidate's mean of the `probable` components. A missing score counts as 0."""
    return blended(lists, np.maximum(scores, 0), _shares(weights, probable))


def check_probabilities(lists: Lists, probable: Array, names: Sequence[str]) -> None:
    """Refuse a score outside 0 to 1 in a component that is said to be `probable`."""
    for component in np.flatnonzero(probable.any(axis=0)).tolist():
        scores = lists.raw[component]
        is_wrong = (scores > 1) | ((scores < 0) & (scores > -np.inf))
        if len(bad := scores[is_wrong & per_candidate(lists, probable[:, component])]):
            raise InputError(
                f"candidates: {names[component]} is declared a probability, but holds {bad[0]:g}. "
                "Give scores from 0 to 1, or leave `probabilities` unset."
            )


def _shares(weights: Array, among: Array) -> Array:
    """Scale users' weights to sum to 1 `among` some components; equally if those have none."""
    kept = weights * among
    kept = np.where(kept.any(axis=1, keepdims=True), kept, among)
    return kept / np.maximum(kept.sum(axis=1, keepdims=True), 1e-300)
