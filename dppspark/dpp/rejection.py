"""Exact k-DPP samples without a decomposition, when the items are not too alike (compiled).

By Hadamard's inequality, `det(L_S)` is at most the product of its diagonal. So propose a set in
proportion to that product, and accept it with the ratio of the two. A proposal costs at most
`k^2 / 2` inner products, and is dropped as soon as its ratio is too low. After a fixed amount of
work the caller decomposes the kernel instead. Both ways give the same law, so their mix does too.
"""

import numpy as np

from dppspark.compiled import compiled, leaf, step
from dppspark.dpp.arrays import Array
from dppspark.dpp.caps import Caps, fits, occupy, occupy_all
from dppspark.dpp.kernel import (
    EXHAUSTED,
    Features,
    Kernel,
    Span,
    absorb,
    conditioned_span,
    new_span,
    residual,
)
from dppspark.dpp.randomness import REJECTION, uniform
from dppspark.dpp.subsets import Coins, coins_for, last_head
from dppspark.hashing import child_key


@leaf
def _diagonal(kernel: Kernel, span: Span, fixed: int, diagonal: Array) -> int:
    """Write the conditioned kernel's diagonal, rescaled. Return how many entries are positive."""
    top, count = -np.inf, 0
    for gain in kernel.gains:
        top = max(top, gain)
    for item in range(len(diagonal)):
        left = residual(kernel, span, item, fixed)
        diagonal[item] = left * np.exp(kernel.gains[item] - top) if left > EXHAUSTED else 0.0
        count += diagonal[item] > 0
    return count


@leaf
def _propose(
    kernel: Kernel, span: Span, fixed: int, coins: Coins, caps: Caps, state: Array, picked: Array
) -> int:
    """Draw a set into `picked`. Return how many of its items passed; all of them, if accepted."""
    threshold, ratio, item, passed = uniform(state), 1.0, len(kernel.rows), 0
    while passed < len(picked):
        item = last_head(coins, item, len(picked) - passed, state)
        if not fits(caps, kernel.rows[item]):
            break
        before = span.residuals[item]
        after = residual(kernel, span, item, fixed + passed)
        absorb(span, item, fixed + passed, 0.0)
        span.residuals[item], span.known[item] = before, fixed  # ready for the next proposal
        ratio *= after / before
        if ratio < threshold or after <= EXHAUSTED:
            break
        picked[passed], passed = kernel.rows[item], passed + 1
        occupy(caps, kernel.rows[item], 1)
    occupy_all(caps, picked[:passed], -1)
    return passed


@leaf
def _budget(kernel: Kernel) -> int:
    """Return a number of inner products that costs a fraction of a decomposition."""
    side = len(kernel.rows)
    if len(kernel.features.offsets) == 0:
        side = min(side, kernel.features.dense.shape[1] * max(kernel.shares.shape[1], 1))
    return 400 + side * side // 4


@step
def _keep_proposing(
    kernel: Kernel, span: Span, fixed: int, coins: Coins, caps: Caps, key: np.uint64, picked: Array
) -> bool:
    state = np.empty(1, np.uint64)
    state[0], work = child_key(key, REJECTION), _budget(kernel)
    while work > 0:
        passed = _propose(kernel, span, fixed, coins, caps, state, picked)
        if passed == len(picked):
            return True
        work -= 8 + passed * (passed + 1) // 2
    for slot in range(len(picked)):
        picked[slot] = -1
    return False


@step
def sample_by_rejection(
    kernel: Kernel, noises: Array, caps: Caps, key: np.uint64, picked: Array
) -> bool:
    """Try to fill `picked` with the catalogue rows of a sample that meets the caps.

    The kernel's last `len(noises)` items are conditioned on. On failure `picked` is all -1.
    """
    span, diagonal = conditioned_span(kernel, noises, len(picked)), np.empty(len(kernel.rows))
    if _diagonal(kernel, span, len(noises), diagonal) < max(len(picked), 1):
        return len(picked) == 0
    return _keep_proposing(
        kernel, span, len(noises), coins_for(diagonal, len(picked)), caps, key, picked
    )


@compiled
def _factor_coins(inverse_norms: Array, k: int) -> Coins:
    diagonal, least = np.empty(len(inverse_norms)), np.inf
    for inverse in inverse_norms:
        least = min(least, inverse if inverse else np.inf)
    for item in range(len(diagonal)):
        diagonal[item] = (least / inverse_norms[item]) ** 2 if inverse_norms[item] else 0.0
    return coins_for(diagonal, k)


@compiled
def _sample_on_factor(features: Features, coins: Coins, root: Array) -> Array:
    count, k = len(features.inverse_norms), coins.table.shape[1] - 1
    rows, picked = np.arange(count, dtype=np.int32), np.empty(k, np.int32)
    kernel = Kernel(features, rows, np.empty(0), np.empty((count, 0)))
    span, caps = new_span(count, k), Caps(np.empty(0, np.int64), rows[:0], rows[:0])
    for item in range(count):
        span.known[item], span.residuals[item] = 0, 1.0
    key, none = child_key(root[0], 0), int(np.int64(0))  # a literal 0 would compile a second copy
    found = coins.table[count, k] > 0 and _keep_proposing(
        kernel, span, none, coins, caps, key, picked
    )
    ascending = np.empty(k if found else 0, np.int64)
    for slot in range(len(ascending)):
        ascending[slot] = picked[k - 1 - slot]
    return ascending


class FactorSampler:
    """Rejection sampling from the k-DPP of `F F'`, for a dense `F` and one k."""

    def __init__(self, features: Features, k: int) -> None:
        self.k, self._features, self._coins = k, features, _factor_coins(features.inverse_norms, k)

    def sample(self, root: Array) -> Array:
        """Try for the first draw of `root`. Return ascending rows of `F`; none on failure."""
        return _sample_on_factor(self._features, self._coins, root)
