"""What a batch of users can expect from the slates that would be served, at many settings."""

from typing import NamedTuple

import numpy as np

from dppspark.compiled import compiled
from dppspark.dpp.arrays import Array, plain
from dppspark.dpp.batch import Batch, Draws
from dppspark.dpp.curves import Curve, by_support
from dppspark.dpp.kernel import Features, cosine
from dppspark.dpp.lists import Lists, find
from dppspark.dpp.randomness import multinomial, spawn
from dppspark.dpp.settings import Settings
from dppspark.dpp.slates import draw_slates
from dppspark.dpp.user import User

_EIGENVECTOR_DRAWS = 32  # behind an eigenmixture's clicks at each point
_REDUNDANCY_DRAWS = 2  # sampled slates behind each redundancy; the mean over users is what counts
_SIMULATED_DRAWS = 16  # sampled slates at each point, where caps or filling leave no formula
_SLATES_AT_ONCE = 100_000


class Expected(NamedTuple):
    hits: Array  # (users, points, labels) the sum of each label over the slate's candidates
    redundancy: Array  # (users, points) the mean cosine of two items of the slate


def expected_outcomes(
    batch: Batch, settings: Settings, labels: Array, weights: Array, diversities: Array
) -> Expected:
    """Score each user's slate at P points: (P, components) weights and (P,) diversities.

    `labels` is (candidates, labels), in the order of `batch.lists.rows`. Greedy slates are scored
    as served; a mixture's are averaged over its components. For samples the hits are expectations,
    and redundancy is an unbiased estimate. Randomness depends on the user's key alone.
    """
    labels = plain(labels, np.float64)
    outcomes = np.empty((batch.users, len(weights), labels.shape[1] + 1))
    for diversity in np.unique(diversities):
        at = np.flatnonzero(diversities == diversity)
        usable = np.stack([batch.usable_weights(point) for point in weights[at]], axis=1)
        sharpness = batch.sharpness(diversity)
        if settings.blend == "mixture":  # linear in the weights
            vertices = np.stack([batch.usable_weights(m) for m in np.eye(weights.shape[1])], axis=1)
            outcomes[:, at] = usable @ _outcomes(batch, settings, labels, vertices, sharpness)
        else:
            outcomes[:, at] = _outcomes(batch, settings, labels, usable, sharpness)
    return Expected(outcomes[..., :-1], outcomes[..., -1])


def _outcomes(
    batch: Batch, settings: Settings, labels: Array, weights: Array, sharpness: Array
) -> Array:
    """Return the hits, then the redundancy, for (users, points, components) weights."""
    found = np.full((*weights.shape[:2], labels.shape[1] + 1), np.nan)
    is_random = settings.mode == "sample" and bool((sharpness < np.inf).any())
    if is_random and not len(batch.constraints.caps.offsets):
        for index in np.flatnonzero(np.diff(batch.lists.offsets) > settings.k).tolist():
            user = User(batch, index, settings.k)
            if user.free:
                found[index] = _by_formula(
                    batch, user, settings, labels, weights[index], sharpness[index]
                )
    rest, repeats = (
        np.flatnonzero(np.isnan(found).any(axis=(1, 2))),
        _SIMULATED_DRAWS if is_random else 1,
    )
    stride = max(1, _SLATES_AT_ONCE // (weights.shape[1] * repeats))
    for start in range(0, len(rest), stride):
        users = rest[start : start + stride]
        found[users] = _by_serving(
            batch, settings, labels, users, weights[users], sharpness, repeats
        )
    return found


def _by_serving(
    batch: Batch,
    settings: Settings,
    labels: Array,
    users: Array,
    weights: Array,
    sharpness: Array,
    repeats: int,
) -> Array:
    """Average `repeats` served slates for each user and point."""
    points = weights.shape[1]
    keys = np.repeat(spawn(batch.keys[users], repeats).reshape(-1, 1, repeats), points, axis=1)
    each = np.repeat(weights.reshape(-1, weights.shape[2]), repeats, axis=0)
    draws = Draws(np.repeat(users, points * repeats), keys.ravel(), each)
    slates = draw_slates(batch, settings, draws, sharpness).rows
    hits = _hits(batch.lists, labels, draws.owners, slates)
    both = np.column_stack([hits, redundancy(batch.features, slates)])
    return both.reshape(len(users), points, repeats, -1).mean(axis=2)


def _by_formula(
    batch: Batch, user: User, settings: Settings, labels: Array, points: Array, sharpness: float
) -> Array:
    """Return one user's outcomes when sampling; NaN where the slate would need filling."""
    clicks, root = labels[user.start : user.start + len(user.rows)], user.key
    curve = Curve(
        settings.blend,
        lambda index: user.component(index, sharpness),
        lambda weights: user.kernel_mixture(weights, sharpness),
        clicks,
        user.free,
    )
    hits = curve(points, _EIGENVECTOR_DRAWS, root)
    if len(user.pins):
        hits += clicks[np.isin(user.rows, user.pins)].sum(axis=0)
    keys = spawn(root, _REDUNDANCY_DRAWS)
    slates = np.empty((len(points), len(keys), settings.k), np.int32)
    slates[..., user.free :] = user.pins
    for support, rows in by_support(points):
        if settings.blend == "eigen" or len(support) == 1:
            shares, all_keys = (
                np.repeat(points[rows][:, support], len(keys), 0),
                np.tile(keys, len(rows)),
            )
            counts = multinomial(plain(shares, np.float64), user.free, all_keys)
            picked = curve.eigenfeatures(support)[0].sample(counts, all_keys)
        else:
            picked = np.array(
                [user.sample(settings.blend, points[row], sharpness, keys) for row in rows]
            )
        slates[rows, :, : user.free] = user.to_rows(picked).reshape(len(rows), len(keys), -1)
    alike = redundancy(batch.features, slates.reshape(-1, settings.k))
    return np.column_stack([hits, alike.reshape(len(points), -1).mean(axis=1)])


@compiled
def _hits(lists: Lists, labels: Array, owners: Array, slates: Array) -> Array:
    hits = np.zeros((len(slates), labels.shape[1]))
    for draw in range(len(slates)):
        start, end = lists.offsets[owners[draw]], lists.offsets[owners[draw] + 1]
        for row in slates[draw]:
            entry = find(lists.rows, start, end, row)
            for label in range(labels.shape[1] if entry >= 0 else 0):
                hits[draw, label] += labels[entry, label]
    return hits


@compiled
def redundancy(features: Features, slates: Array) -> Array:
    """Return the mean cosine over each slate's pairs of items with features; 0 if it has none."""
    means = np.zeros(len(slates))
    for draw in range(len(slates)):
        total, pairs = 0.0, 0
        for i in range(slates.shape[1]):
            for j in range(i if slates[draw, i] >= 0 else 0):
                a, b = slates[draw, i], slates[draw, j]
                if features.inverse_norms[a] > 0 and features.inverse_norms[b] > 0:
                    total, pairs = total + cosine(features, a, b), pairs + 1
        means[draw] = total / max(pairs, 1)
    return means
