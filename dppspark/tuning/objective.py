"""What a batch of users can expect from the slates that would be served, at many settings."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, plain
from dppspark.dpp.randomness import multinomial, spawn
from dppspark.slates.batch import Batch, Draws, sharpness_of
from dppspark.slates.choose import choose_for_draws
from dppspark.slates.measures import label_sums, redundancy
from dppspark.slates.spec import SlateSpec
from dppspark.slates.user import User
from dppspark.tuning.curves import ClickCurve, by_support

_EIGENVECTOR_DRAWS = 32  # behind an eigenmixture's clicks at each point
_REDUNDANCY_DRAWS = 2  # sampled slates behind each redundancy; the mean over users is what counts
_SIMULATED_DRAWS = 4  # sampled slates at each point, where there is no cheap formula
_PLACES_AT_ONCE = 1_000_000  # slates times k


class Expected(NamedTuple):
    hits: Array  # (users, points, labels) the sum of each label over the slate's candidates
    redundancy: Array  # (users, points) the mean cosine of two items of the slate


def expected_outcomes(
    batch: Batch, settings: SlateSpec, labels: Array, weights: Array, diversities: Array
) -> Expected:
    """Score each user's slate at P points: (P, components) weights and (P,) diversities.

    `labels` is (candidates, labels), in the order of `batch.lists.rows`. Greedy slates are scored
    as served; a mixture's are averaged over its components. For samples, each figure is an
    expectation or an unbiased estimate of it. Randomness depends on the user's key alone.
    """
    scoring = _Scoring(batch, settings, plain(labels, np.float64))
    usable, sharpness = _usable(batch, weights), sharpness_of(diversities)
    if settings.mode == "greedy" and not settings.strategy.draws_component:
        # All at once, so that a user's points share their cosines.
        outcomes = scoring.by_serving(np.arange(batch.users), usable, sharpness, 1)
    else:
        outcomes = np.empty((batch.users, len(weights), labels.shape[1] + 1))
        for level in np.unique(sharpness):
            at = np.flatnonzero(sharpness == level)
            outcomes[:, at] = scoring.at_sharpness(usable[:, at], level)
    return Expected(outcomes[..., :-1], outcomes[..., -1])


def _usable(batch: Batch, weights: Array) -> Array:
    """Return (users, points, components) weights, working each distinct row out once."""
    distinct, which = np.unique(weights, axis=0, return_inverse=True)
    return np.stack([batch.usable_weights(row) for row in distinct], axis=1)[:, which.ravel()]


class _Scoring(NamedTuple):
    """Its methods take (users, points, components) weights, and return hits, then redundancy."""

    batch: Batch
    settings: SlateSpec
    labels: Array

    def at_sharpness(self, weights: Array, sharpness: float) -> Array:
        """Score points that share a diversity."""
        if self.settings.strategy.draws_component:  # linear in the weights
            vertices = _usable(self.batch, np.eye(weights.shape[2]))
            return weights @ self._outcomes(vertices, sharpness)
        return self._outcomes(weights, sharpness)

    def _outcomes(self, weights: Array, sharpness: float) -> Array:
        batch, settings = self.batch, self.settings
        found = np.full((*weights.shape[:2], self.labels.shape[1] + 1), np.nan)
        is_random = settings.mode == "sample" and sharpness < np.inf
        # A kernel mixture's formula needs a decomposition at each point, and a sample seldom does.
        is_dear = settings.strategy.sums_kernels and weights.shape[2] > 1
        if is_random and not is_dear and batch.constraints.is_plain:
            for index in np.flatnonzero(np.diff(batch.lists.offsets) > settings.k).tolist():
                if (user := User(batch, index, settings.k)).free:
                    found[index] = self._by_formula(user, weights[index], sharpness)
        rest = np.flatnonzero(np.isnan(found).any(axis=(1, 2)))
        each, repeats = np.full(weights.shape[1], sharpness), _SIMULATED_DRAWS if is_random else 1
        found[rest] = self.by_serving(rest, weights[rest], each, repeats)
        return found

    def by_serving(self, users: Array, weights: Array, sharpness: Array, repeats: int) -> Array:
        """Average `repeats` served slates for each user and point, on common random numbers."""
        batch, (_, points, components) = self.batch, weights.shape
        found = np.empty((len(users), points, self.labels.shape[1] + 1))
        stride = max(1, _PLACES_AT_ONCE // (points * repeats * self.settings.k))
        for part in (slice(start, start + stride) for start in range(0, len(users), stride)):
            keys = spawn(batch.keys[users[part]], repeats).reshape(-1, 1, repeats)
            draws = Draws(
                np.repeat(users[part], points * repeats),
                np.repeat(keys, points, axis=1).ravel(),
                np.repeat(weights[part].reshape(-1, components), repeats, axis=0),
                np.tile(np.repeat(sharpness, repeats), len(keys)),
            )
            slates = choose_for_draws(batch, self.settings, draws).rows
            hits = label_sums(batch.lists, self.labels, draws.owners, slates)
            both = np.column_stack([hits, redundancy(batch.features, slates)])
            found[part] = both.reshape(len(keys), points, repeats, -1).mean(axis=2)
        return found

    def _by_formula(self, user: User, points: Array, sharpness: float) -> Array:
        """Return one user's outcomes when sampling; NaN where the slate would need filling."""
        clicks = self.labels[user.start : user.start + len(user.rows)]
        curve = ClickCurve(
            self.settings.blend,
            lambda index: user.component(index, sharpness),
            lambda weights: user.kernel_mixture(weights, sharpness),
            clicks,
            user.free,
        )
        hits = curve(points, _EIGENVECTOR_DRAWS, user.key)
        if len(user.pins):
            hits += clicks[np.isin(user.rows, user.pins)].sum(axis=0)
        slates = _sampled_slates(user, curve, points)
        alike = redundancy(self.batch.features, slates.reshape(-1, self.settings.k))
        return np.column_stack([hits, alike.reshape(len(points), -1).mean(axis=1)])


def _sampled_slates(user: User, curve: ClickCurve, points: Array) -> Array:
    """Return (points, draws, k) catalogue rows, from the eigenvectors that `curve` has found."""
    keys = spawn(user.key, _REDUNDANCY_DRAWS)
    slates = np.empty((len(points), len(keys), user.free + len(user.pins)), np.int32)
    slates[..., user.free :] = user.pins
    for support, rows in by_support(points):
        shares = plain(np.repeat(points[rows][:, support], len(keys), 0), np.float64)
        all_keys = np.tile(keys, len(rows))
        counts = multinomial(shares, user.free, all_keys)
        picked = curve.eigenfeatures(support)[0].sample(counts, all_keys)
        slates[rows, :, : user.free] = user.to_rows(picked).reshape(len(rows), len(keys), -1)
    return slates
