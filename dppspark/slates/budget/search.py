"""Spend a share of top-k's expected precision on variety, within slates and across users.

The slates maximise, over all users together,

    sum of probabilities + strength * variety - price_scale * sum over items of n log n

where n counts an item's slates. Given the price `price_scale * log(1 + n)` on each item, users
are independent. Counts settle by averaging those of successive rounds of slates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import fsum
from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled
from dppspark.hashing import child_key, unit_interval
from dppspark.slates.budget.offer import Offer, per_candidate, probabilities
from dppspark.slates.measures import earned
from dppspark.slates.spec import DEFAULT_BLEND, SlateSpec

SAMPLED_USERS = 4_096
_PRICE_ROUNDS, _JOINT_ROUNDS, _SCALING_ROUNDS = 16, 4, 12
_CLOSE_ENOUGH = 0.98  # of the budget
_FARTHEST = 1e3  # times a place's probability: past that, scores are as good as ignored
_JITTER = 0.3  # of the price scale


class Terms(NamedTuple):
    """What each user is offered their candidates on."""

    strength: float
    price_scale: float
    prices: Array  # (catalogue,)

    def times(self, factor: float) -> Terms:
        """Return terms that press `factor` times as hard."""
        return Terms(self.strength * factor, self.price_scale * factor, self.prices * factor)

    def apply(self, offer: Offer, jitter: Array) -> Offer:
        """Return the offer on these terms."""
        prices = self.prices[offer.batch.lists.rows] + _JITTER * self.price_scale * jitter
        if not offer.spending.all():
            prices *= per_candidate(offer.batch.lists, offer.spending)
        return replace(offer.less(prices), strength=self.strength)


@compiled
def jitter_of(offsets: Array, lots: Array) -> Array:
    """Return a small random part of each candidate's price, from its user's lot.

    Without it, users with the same scores would all make the same choice, at any prices.
    """
    jitter = np.empty(offsets[-1])
    for user in range(len(lots)):
        for place in range(offsets[user + 1] - offsets[user]):
            jitter[offsets[user] + place] = unit_interval(child_key(lots[user], place))
    return jitter


@dataclass(frozen=True)
class Market:
    """Some users, on whom terms are tried. `worth` holds their candidates' probabilities."""

    offer: Offer
    worth: Array
    lots: Array  # (users,) uint64, a hash of each one's id

    @classmethod
    def of(cls, offer: Offer, probable: Array, lots: Array) -> Market:
        """Take the worth from the `probable` components. A boost counts as worth."""
        batch = offer.batch
        return cls(
            offer, probabilities(batch.lists, batch.relevance(), offer.weights, probable), lots
        )

    def choose(self, terms: Terms) -> Array:
        """Return the rows of each user's slate."""
        return terms.apply(self.offer, self._jitter).choose().rows

    def among(self, users: Array) -> Market:
        """Return the market of the users that a mask marks."""
        entries = np.flatnonzero(per_candidate(self.offer.batch.lists, users))
        return Market(self.offer.only(entries), self.worth[entries], self.lots)

    def trial(self, terms: Terms) -> tuple[float, Array]:
        """Return the share of top-k's precision that some terms lose, and each item's slates."""
        rows = self.choose(terms)
        return 1 - self._earned(rows) / self.best, self.counts(rows)

    def counts(self, rows: Array) -> Array:
        """Count each item's slates."""
        rows = rows[np.diff(self.offer.batch.lists.offsets) > 0]
        return np.bincount(rows[rows >= 0], minlength=len(self.offer.batch.features.inverse_norms))

    @cached_property
    def top_k(self) -> Array:
        """The slates that spend nothing."""
        return replace(self.offer, strength=0.0).choose().rows

    @cached_property
    def best(self) -> float:
        """The hits that top-k can expect."""
        return self._earned(self.top_k)

    @cached_property
    def _jitter(self) -> Array:
        return jitter_of(self.offer.batch.lists.offsets, self.lots)

    def _earned(self, rows: Array) -> float:
        return fsum(earned(self.offer.batch.lists, self.worth, rows))  # the same in any order


def sample_size(spec: SlateSpec) -> int:
    """Return how many users to solve on: fewer where each slate takes longer."""
    is_slow = spec.mode == "sample" or spec.blend == "eigen"
    return max(SAMPLED_USERS * 10 // max(spec.k, 10) // (4 if is_slow else 1), 256)


def solve(market: Market, is_sample: bool) -> Terms:
    """Return the terms that spend the budget of the offer's spec, and no more.

    Prices fit the users whom they were counted on better than they fit others. So if the market
    `is_sample`, a third of it is kept out of the counts, and the loss is measured there.
    """
    spec, counted, measured = market.offer.spec, market, market
    if is_sample:
        apart = market.lots % np.uint64(3) == 0
        counted, measured = market.among(~apart), market.among(apart)
    budget, across = spec.budget, spec.across_users
    counts = counted.counts(counted.top_k).astype(np.float64)
    if not (budget and counted.best and measured.best):
        return Terms(0.0, 0.0, 0 * counts)
    place = counted.best / counts.sum()
    terms = _settle(counted, counts, place, budget, across)
    # However dear it is to keep true copies apart, the default blend does.
    least = place * 1e-6 if spec.blend == DEFAULT_BLEND else 0.0

    def scaled(terms: Terms) -> float:
        reach = _FARTHEST * place / max(terms.strength, terms.price_scale, 1e-300)
        return _largest_within(lambda factor: measured.trial(terms.times(factor))[0], budget, reach)

    if not (factor := scaled(terms)) and not least:
        # The paper's blends refuse dependent items at any strength, which can cost too much.
        factor = scaled(terms := terms._replace(strength=0.0))
    terms = terms.times(factor)
    return terms._replace(strength=max(terms.strength, least))


def _settle(market: Market, counts: Array, place: float, budget: float, across: float) -> Terms:
    """Find prices that cost the share `across` of the budget, then a strength for the rest."""
    scale, strength, for_prices = place * budget * across, 0.0, budget * across
    for turn in range(_PRICE_ROUNDS if across else 0):
        loss, found = market.trial(Terms(0.0, scale, scale * np.log1p(counts)))
        counts = counts + (found - counts) * 2 / (turn + 4)
        scale = min(scale * _step(loss, for_prices) ** 0.5, place)
    for _ in range(_JOINT_ROUNDS if across < 1 else 0):
        strength = strength or place * budget
        loss, found = market.trial(Terms(strength, scale, scale * np.log1p(counts)))
        counts = counts + (found - counts) / 4
        strength *= _step(loss - for_prices, budget - for_prices)
    return Terms(strength, scale, scale * np.log1p(counts))


def _step(loss: float, wanted: float) -> float:
    """Return the factor that should bring a loss to that `wanted`, as it grows with a 1.5 power."""
    return float(np.clip((wanted / max(loss, 1e-12)) ** (2 / 3), 1 / 4, 4))


def _largest_within(loss_at: Callable[[float], float], budget: float, reach: float) -> float:
    """Return about the largest factor, up to `reach`, whose loss is within the budget; or 0."""
    within, past, factor, aim = 0.0, np.inf, 1.0, budget * (1 + _CLOSE_ENOUGH) / 2
    for _ in range(_SCALING_ROUNDS):
        loss = loss_at(factor)
        within, past = (factor, past) if loss <= budget else (within, factor)
        if _CLOSE_ENOUGH * budget <= loss <= budget or within >= reach or past < 1.002 * within:
            break
        factor *= _step(loss, aim)
        if not within < factor < past:
            factor = (within * past) ** 0.5
    return within
