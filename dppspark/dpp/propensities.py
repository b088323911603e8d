"""The chance that each item of a sampled slate had of being in it."""

import numpy as np

from dppspark.dpp.arrays import Array
from dppspark.dpp.batch import Batch, Draws
from dppspark.dpp.layout import PINNED
from dppspark.dpp.randomness import spawn
from dppspark.dpp.settings import Settings
from dppspark.dpp.slates import Slates, draw_slates
from dppspark.dpp.user import User

REPLAYS = 255


def propensities(
    batch: Batch, settings: Settings, weights: Array, diversity: float | Array, slates: Slates
) -> tuple[Array, Array]:
    """Return the (users, k) chances of the slates' items, and whether each user's are exact.

    They are exact for a k-DPP or a mixture of them. Under caps, for an eigenmixture, or where the
    slate needs filling, they are frequencies over the slate itself and `REPLAYS` more. Counting the
    slate keeps them above 0, and their inverses all but unbiased.
    """
    usable, sharpness = batch.usable_weights(weights), batch.sharpness(diversity)
    chances, exact = np.ones(slates.rows.shape), np.ones(batch.users, bool)
    for index in range(batch.users):
        drawn = (slates.rows[index] >= 0) & (slates.sources[index] != PINNED)
        if (sharpness[index] == np.inf and settings.blend != "mixture") or not drawn.any():
            continue
        rows, user = slates.rows[index, drawn], User(batch, index, settings.k)
        found = _marginals(user, settings.blend, usable[index], sharpness[index])
        if found is not None:
            chances[index, drawn] = np.minimum(found[np.searchsorted(user.rows, rows)], 1.0)
            continue
        keys = spawn(user.key, REPLAYS)
        replays = Draws(np.full(REPLAYS, index), keys, np.tile(usable[index], (REPLAYS, 1)))
        seen = np.sort(draw_slates(batch, settings, replays, sharpness).rows, axis=None)
        repeats = np.searchsorted(seen, rows, side="right") - np.searchsorted(seen, rows)
        chances[index, drawn], exact[index] = (1 + repeats) / (1 + REPLAYS), False
    return chances, exact


def _marginals(user: User, blend: str, weights: Array, sharpness: float) -> Array | None:
    """Return the candidates' exact chances, where there is a formula."""
    if len(user.caps.offsets) or sharpness == np.inf:
        return None
    if len(user.rows) <= user.free:
        return np.ones(len(user.rows))
    if blend == "eigen" and np.count_nonzero(weights) > 1:
        return None
    spectra, shares = user.parts(blend, weights, sharpness)
    if min(spectrum.rank for spectrum in spectra) < user.free:
        return None
    return shares @ [spectrum.marginals(user.free) for spectrum in spectra]
