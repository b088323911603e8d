"""Exact k-DPP samples without a decomposition, when the items are not too alike (compiled).

By Hadamard's inequality, `det(L_S)` is at most the product of its diagonal. So propose a set in
proportion to that product, and accept it with the ratio of the two. A proposal costs at most
`k^2 / 2` inner products, and is dropped as soon as its ratio is too low. After a fixed amount of
work the caller takes another way. All give the same law, so their mix does too.
"""

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf, step
from dppspark.dpp.caps import Caps, fits, occupy, occupy_all
from dppspark.dpp.kernel import (
    EXHAUSTED,
    Features,
    Kernel,
    Span,
    absorb,
    dot,
    new_span,
    residual,
    start_span,
    whole_kernel,
)
from dppspark.dpp.randomness import COLUMNS, REJECTION, uniform
from dppspark.dpp.spectral.symmetric_polynomials import Coins, coins_for, last_head
from dppspark.hashing import child_key


@leaf
def _diagonal(kernel: Kernel, span: Span, diagonal: Array) -> int:
    """Write the conditioned kernel's diagonal, rescaled. Return how many entries are positive."""
    top, count = -np.inf, 0
    for gain in kernel.gains:
        top = max(top, gain)
    for item in range(len(diagonal)):
        left = residual(kernel, span, item, len(kernel.noises))
        diagonal[item] = left * np.exp(kernel.gains[item] - top) if left > EXHAUSTED else 0.0
        count += diagonal[item] > 0
    return count


@leaf
def _propose(
    kernel: Kernel, span: Span, coins: Coins, caps: Caps, state: Array, picked: Array
) -> int:
    """Draw a set into `picked`. Return how many of its items passed; all of them, if accepted."""
    threshold, ratio, item, passed = uniform(state), 1.0, len(kernel.rows), 0
    fixed = len(kernel.noises)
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
        side = min(side, kernel.features.dense.shape[1] * max(kernel.mixed, 1))
    return 400 + side * side // 4


@leaf
def _keep_proposing(
    kernel: Kernel, span: Span, coins: Coins, caps: Caps, state: Array, work: int, picked: Array
) -> int:
    """Propose until a set is accepted, and return the work left. On failure return -1."""
    while work > 0:
        passed = _propose(kernel, span, coins, caps, state, picked)
        work -= 8 + passed * (passed + 1) // 2
        if passed == len(picked):
            return max(work, 0)
    for slot in range(len(picked)):
        picked[slot] = -1
    return -1


@step
def sample_by_rejection(
    kernel: Kernel, span: Span, caps: Caps, key: np.uint64, picked: Array
) -> None:
    """Try to fill `picked` with the catalogue rows of a sample that meets the caps.

    `span` is room to work in. On failure `picked` is all -1.
    """
    start_span(kernel, span)
    diagonal, state = np.empty(len(kernel.rows)), np.empty(1, np.uint64)
    if _diagonal(kernel, span, diagonal) >= len(picked):
        coins, state[0] = coins_for(diagonal, len(picked)), child_key(key, REJECTION)
        _keep_proposing(kernel, span, coins, caps, state, _budget(kernel), picked)


@step
def row_coins(squares: Array, k: int) -> tuple[Array, Array, Array]:
    """Return rows' inverse norms, and their coins' tails and table. This rescales `squares`."""
    inverse_norms, top = np.empty(len(squares)), 1e-300
    for square in squares:
        top = max(top, square)
    for item in range(len(squares)):
        inverse_norms[item] = 1 / np.sqrt(squares[item]) if squares[item] else 0.0
        squares[item] /= top
    coins = coins_for(squares, k)
    return inverse_norms, coins.tails, coins.table


@compiled
def _factor_coins(dense: Array, k: int) -> tuple[Array, Array, Array]:
    squares = np.empty(len(dense))
    for item in range(len(dense)):
        squares[item] = dot(dense, item, dense, item, dense.shape[1])
    return row_coins(squares, k)


@compiled
def sample_on_factor(
    dense: Array, inverse_norms: Array, tails: Array, table: Array, keys: Array, each: bool
) -> Array:
    """Return ascending rows of a dense factor for the first keys, until the work runs out.

    With `each`, every key has some forty whole proposals, on another stream, and a failure is all
    -1. The arrays are plain, as Numba spends a microsecond on each named tuple that Python passes.
    """
    count, k = len(dense), table.shape[1] - 1
    span, picked, state = new_span(count, k), np.empty(k, np.int32), np.empty(1, np.uint64)
    for item in range(count):
        span.known[item], span.residuals[item] = 0, 1.0
    no_offsets, no_rows = span.known[:0], picked[:0]
    features = Features(dense, no_offsets, no_rows, np.empty(0, np.float32), inverse_norms)
    kernel, caps = whole_kernel(features, tails[:0]), Caps(no_offsets, no_rows, no_rows)
    coins, sets = Coins(tails[:0], tails, table, 0.0), np.empty((len(keys), k), np.int64)
    work = budget = (20 * (16 + k * k) if each else _budget(kernel)) if table[count, k] > 0 else 0
    for draw in range(len(keys)):
        state[0] = child_key(keys[draw], COLUMNS if each else REJECTION)
        work = _keep_proposing(kernel, span, coins, caps, state, budget if each else work, picked)
        if work < 0 and not each:
            return sets[:draw]
        for slot in range(k):
            sets[draw, slot] = picked[k - 1 - slot]
        work += count * k * k // 100  # about what the next draw would cost by its spectrum
    return sets


class FactorSampler:
    """Rejection sampling from the k-DPP of `F F'`, for a dense `F` and one k."""

    def __init__(self, dense: Array, k: int) -> None:
        self.k, self._arrays = k, (dense, *_factor_coins(dense, k))

    def sample(self, keys: Array) -> Array:
        """Return ascending rows of `F` for the first keys, until another way would be cheaper."""
        return sample_on_factor(*self._arrays, keys, False)
