"""The kernel mixture: the DPP of the weighted sum of the components' kernels."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf
from dppspark.dpp.columns import ColumnSampler
from dppspark.dpp.greedy import pick_greedily
from dppspark.dpp.kernel import Span, new_span
from dppspark.dpp.randomness import multinomial
from dppspark.dpp.rejection import sample_by_rejection
from dppspark.dpp.spectral.eigenfeatures import Eigenfeatures
from dppspark.dpp.spectral.spectrum import Spectrum
from dppspark.dpp.tournament import tree_size
from dppspark.slates.batch import Batch, Draws, begin_slate, end_slate
from dppspark.slates.quality import Workspace, new_workspace, user_kernel
from dppspark.slates.strategies.base import Strategy
from dppspark.slates.user import User


class KernelStrategy(Strategy):
    # Sampling loses precision much sooner than greedy does.
    diversities = {  # noqa: RUF012
        "greedy": (0.0, 0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        "sample": (0.05, 0.1, 0.15, 0.2, 0.3, 0.4),
    }
    sums_kernels = True

    def pick(self, batch: Batch, draws: Draws, window: int, picked: Array) -> None:
        _pick_all(batch, draws, window, picked)

    def sample(self, batch: Batch, draws: Draws, picked: Array) -> None:
        _sample_all_by_rejection(batch, draws, picked)
        self.sample_spectrally(batch, draws, picked)

    def sample_spectrally(self, batch: Batch, draws: Draws, picked: Array) -> None:
        """Sample the draws that have no picks yet, from dense factors of their kernels."""
        for user, same in unpicked(batch, draws, picked):
            spectra, shares = self.spectra(user, draws.weights[same[0]], draws.sharpness[same[0]])
            keys = draws.keys[same]
            if len(spectra) == 1:
                found = ColumnSampler(spectra[0], user.free).sample(keys, user.caps)
            else:
                counts = multinomial(shares[None], user.free, keys)
                found = Eigenfeatures(spectra).sample(counts, keys, user.caps)
            picked[same, : user.free] = user.to_rows(found)

    def spectra(self, user: User, weights: Array, sharpness: float) -> tuple[list[Spectrum], Array]:
        """Return the spectra that a sample draws on, and their weights."""
        return [user.kernel_mixture(weights, sharpness)], np.ones(1)

    def chances(
        self, user: User, weights: Array, sharpness: float, items: Array
    ) -> tuple[Array | None, bool]:
        spectra, shares = self.spectra(user, weights, sharpness)
        if min(spectrum.rank for spectrum in spectra) < user.free:
            return None, False
        return shares @ [spectrum.marginals(user.free, items) for spectrum in spectra], True


def unpicked(batch: Batch, draws: Draws, picked: Array) -> Iterator[tuple[User, list[int]]]:
    """Yield the draws that have no picks yet, in groups that share a user and a kernel."""
    for index, own in groupby(np.flatnonzero(picked[:, 0] < 0).tolist(), draws.owners.item):
        user, alike = User(batch, index, picked.shape[1]), defaultdict(list)
        for draw in own:
            alike[draws.weights[draw].tobytes(), draws.sharpness[draw]].append(draw)
        yield from ((user, same) for same in alike.values())


@compiled
def _pick_all(batch: Batch, draws: Draws, window: int, picked: Array) -> None:
    space, k = new_workspace(batch.lists, batch.constraints, draws.owners), picked.shape[1]
    span = new_span(len(space.rows), len(space.noises) + (min(window, k) if window else k))
    tree = np.empty(tree_size(len(space.rows)), np.int64)
    _pick_each(batch, draws, window, space, span, tree, picked)


@leaf
def _pick_each(
    batch: Batch,
    draws: Draws,
    window: int,
    space: Workspace,
    span: Span,
    tree: Array,
    picked: Array,
) -> None:
    unbounded = int(np.int64(0))  # a literal 0 would compile a second copy
    for draw in range(len(picked)):
        kernel = user_kernel(batch, draws, draw, unbounded, space)
        free = begin_slate(batch, draws.owners[draw], picked[draw])
        pick_greedily(kernel, span, tree, batch.constraints.caps, window, free)
        end_slate(batch, draws.owners[draw], free[:0])


@compiled
def _sample_all_by_rejection(batch: Batch, draws: Draws, picked: Array) -> None:
    """Try to sample each draw without a decomposition. One that fails is left with no picks."""
    space, k = new_workspace(batch.lists, batch.constraints, draws.owners), picked.shape[1]
    span = new_span(len(space.rows), len(space.noises) + k)
    for draw in range(len(picked)):
        kernel = user_kernel(batch, draws, draw, k, space)
        free = begin_slate(batch, draws.owners[draw], picked[draw])
        sample_by_rejection(kernel, span, batch.constraints.caps, draws.keys[draw], free)
        end_slate(batch, draws.owners[draw], free[:0])
