"""The chance that each item of a sampled slate had of being in it."""

import numpy as np

from dppspark.arrays import Array
from dppspark.dpp.randomness import spawn
from dppspark.slates.batch import Batch, Draws
from dppspark.slates.choose import Slates, avoids_copies, choose_for_draws
from dppspark.slates.copies import mark_copies
from dppspark.slates.layout import PINNED
from dppspark.slates.spec import SlateSpec
from dppspark.slates.user import User

REPLAYS = 255


def propensities(
    batch: Batch, spec: SlateSpec, weights: Array, diversity: float | Array, slates: Slates
) -> tuple[Array, Array]:
    """Return the (users, k) chances of the slates' items, and whether each user's are exact.

    They are exact for a k-DPP or a mixture of them. An estimate counts the draw that was served
    along with fresh ones, which keeps it above 0, and its inverse all but unbiased.
    """
    usable, sharpness = batch.usable_weights(weights), batch.sharpness(diversity)
    draws = Draws(np.arange(batch.users), batch.keys, usable, sharpness)
    chances, exact = np.ones(slates.rows.shape), np.ones(batch.users, bool)
    drawn = (slates.rows >= 0) & (slates.sources != PINNED)
    always = spec.strategy.draws_component or batch.constraints.floors.explores
    for index in np.flatnonzero(drawn.any(axis=1) & ((sharpness < np.inf) | always)).tolist():
        rows = slates.rows[index, drawn[index]]
        found, exact[index] = _by_formula(batch, spec, draws, index, rows)
        if found is None:
            keys = spawn(batch.keys[index : index + 1], REPLAYS)
            replays = draws.take(np.full(REPLAYS, index))._replace(keys=keys)
            found = _frequencies(rows, choose_for_draws(batch, spec, replays).rows)
        chances[index, drawn[index]] = np.minimum(found, 1.0)
    return chances, exact


def _by_formula(
    batch: Batch, spec: SlateSpec, draws: Draws, index: int, rows: Array
) -> tuple[Array | None, bool]:
    """Return some items' chances and whether they are exact; None if rules change the law."""
    weights, sharpness = draws.weights[index], draws.sharpness[index]
    if not batch.constraints.is_plain or sharpness == np.inf:
        return None, False
    user, strategy = User(batch, index, spec.k), spec.strategy
    if len(user.rows) <= user.free:
        return np.ones(len(rows)), True
    # The k-DPP of one component never draws two items with equal features.
    mixes = np.count_nonzero(weights) > 1 and not strategy.draws_component
    if avoids_copies(spec, sharpness) and (mixes or len(batch.constraints.content_keys)):
        mark_copies(batch, np.array([index]), user.rows[None], copies := np.zeros(1, bool))
        if copies[0]:
            return None, False
    return strategy.chances(user, weights, sharpness, np.searchsorted(user.rows, rows))


def _frequencies(rows: Array, replays: Array) -> Array:
    """Return the share of slates that hold each of `rows`, among the served one and `replays`."""
    seen = np.sort(replays, axis=None)
    repeats = np.searchsorted(seen, rows, side="right") - np.searchsorted(seen, rows)
    return (1 + repeats) / (1 + len(replays))
