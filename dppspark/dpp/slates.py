"""A slate for every user of a batch: the one path behind `select` and the Spark jobs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dppspark.dpp.arrays import Array
from dppspark.dpp.batch import Batch, Draws, pick_all_greedily, sample_all_by_rejection
from dppspark.dpp.eigenfeatures import Eigenfeatures, apportion
from dppspark.dpp.layout import lay_out
from dppspark.dpp.randomness import multinomial
from dppspark.dpp.settings import Settings
from dppspark.dpp.user import User


class Slates(NamedTuple):
    rows: Array  # (slates, k) catalogue rows, padded with -1
    sources: Array  # (slates, k) indices into `layout.SOURCES`


def choose_slates(
    batch: Batch, settings: Settings, weights: Array, diversity: float | Array | None = None
) -> Slates:
    """Return each user's slate.

    `weights` is (components,) or (users, components). `diversity` overrides that of the settings,
    for all users or for each.
    """
    sharpness = batch.sharpness(settings.resolved_diversity if diversity is None else diversity)
    draws = Draws(np.arange(batch.users), batch.keys, batch.usable_weights(weights))
    return draw_slates(batch, settings, draws, sharpness)


def draw_slates(batch: Batch, settings: Settings, draws: Draws, sharpness: Array) -> Slates:
    """Return the slate of each draw."""
    several = draws.weights.shape[1] > 1
    if settings.blend == "mixture" and several:
        draws = draws._replace(weights=multinomial(draws.weights, 1, draws.keys).astype(np.float64))
    picked = np.full((len(draws.owners), settings.k), -1, np.int32)
    sampling = settings.mode == "sample"
    if not sampling and settings.blend != "eigen":
        pick_all_greedily(batch, draws, sharpness, settings.window or 0, picked)
    else:
        pending = ((sharpness < np.inf) & (np.diff(batch.lists.offsets) > 0))[draws.owners]
        if sampling and not (settings.blend == "eigen" and several):
            sample_all_by_rejection(batch, draws, sharpness, picked, pending)
        for index, alike in _groups(draws, np.flatnonzero(pending)):
            user = User(batch, index, settings.k)
            if user.free:
                weights, keys = draws.weights[alike[0]], draws.keys[alike]
                found = _pick_spectrally(user, settings, weights, sharpness[index], keys)
                picked[alike, : user.free] = user.to_rows(found)
    lists, constraints = batch.lists, batch.constraints
    return Slates(
        *lay_out(lists, constraints, draws.owners, draws.weights, sharpness, sampling, picked)
    )


def _groups(draws: Draws, pending: Array) -> Iterator[tuple[int, Array]]:
    """Yield each user with the pending draws of theirs that share a kernel."""
    if len(pending):
        kinds = (draws.owners * draws.weights.shape[1] + draws.weights.argmax(axis=1))[pending]
        order = np.argsort(kinds, kind="stable")
        for alike in np.split(pending[order], np.flatnonzero(np.diff(kinds[order])) + 1):
            yield int(draws.owners[alike[0]]), alike


def _pick_spectrally(
    user: User, settings: Settings, weights: Array, sharpness: float, keys: Array
) -> Array:
    if settings.blend == "eigen":
        spectra, shares = user.components(weights, sharpness), weights[weights > 0]
    else:
        spectra, shares = [user.kernel_mixture(weights, sharpness)], np.ones(1)
    eigenfeatures = Eigenfeatures(spectra)
    if settings.mode == "sample":
        return eigenfeatures.sample(multinomial(shares[None], user.free, keys), keys, user.caps)
    counts = apportion(shares, min(settings.window or user.free, user.free))
    return eigenfeatures.greedy(counts, user.free, user.caps, settings.window or 0)
