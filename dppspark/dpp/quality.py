"""From one user's standardised scores to their kernel (compiled).

A component has `log q^2 = sharpness * z`, with `sharpness = (1 - diversity) / diversity`.
"""

import numpy as np

from dppspark.compiled import compiled, leaf, step
from dppspark.dpp.arrays import Array
from dppspark.dpp.kernel import Features, Kernel
from dppspark.dpp.lists import Lists, find

# For a decomposition, log q^2 is held within this range, which ends at most `_HEADROOM` above the
# k-th best item. Past it small eigenvalues are noise; within it the best items are all but certain.
_RANGE, _HEADROOM = 26.0, 12.0


@leaf
def _kth_largest(values: Array, k: int, best: Array) -> float:
    for slot in range(k):
        best[slot] = -np.inf
    for value in values:
        slot = k - 1
        if value > best[slot]:
            while slot and best[slot - 1] < value:
                best[slot], slot = best[slot - 1], slot - 1
            best[slot] = value
    return best[k - 1]


@leaf
def _log_qualities(scores: Array, sharpness: float, bound_at: int, logs: Array) -> float:
    """Write `log q^2`, less its maximum; bound it for a slate of `bound_at` unless that is 0.

    Return what an average score would have got.
    """
    top, floor = -np.inf, -np.inf
    for score in scores:
        top = max(top, score * sharpness)
    if bound_at:
        kth = _kth_largest(scores, min(bound_at, len(scores)), logs)
        top, floor = min(top, kth * sharpness + _HEADROOM), -_RANGE
    for item in range(len(scores)):
        logs[item] = max(min(scores[item] * sharpness - top, 0.0), floor)
    return max(min(-top, 0.0), floor)


@step
def component_logs(
    lists: Lists, user: int, weights: Array, sharpness: float, bound_at: int, context: Array
) -> Array:
    """Return `log q^2` for the components with a weight: (components, candidates + context).

    A context item that is not a candidate counts as having an average score.
    """
    start, end, active = lists.offsets[user], lists.offsets[user + 1], 0
    for weight in weights:
        active += weight > 0
    logs, slot = np.empty((active, end - start + len(context))), 0
    for component in range(len(weights)):
        if weights[component] > 0:
            scores = lists.scores[component, start:end]
            average = _log_qualities(scores, sharpness, bound_at, logs[slot])
            for extra in range(len(context)):
                entry = find(lists.rows, start, end, context[extra])
                logs[slot, end - start + extra] = (
                    logs[slot, entry - start] if entry >= 0 else average
                )
            slot += 1
    return logs


@leaf
def _mix(logs: Array, weights: Array, count: int, gains: Array, shares: Array) -> None:
    """Write the sum of the components, each scaled to a trace of its weight over `count` items."""
    slot = 0
    for weight in weights:
        if weight > 0:
            trace = 0.0
            for item in range(len(gains)):
                shares[item, slot] = np.exp(logs[slot, item])
                trace += shares[item, slot] if item < count else 0.0
            scale = weight / trace
            shift = np.log(scale)
            for item in range(len(gains)):
                shares[item, slot] *= scale
                logs[slot, item] += shift
            slot += 1
    for item in range(len(gains)):
        top, total = -np.inf, 0.0
        for slot in range(len(logs)):
            top = max(top, logs[slot, item])
        underflowed = top < -600
        for slot in range(len(logs)):
            if underflowed:
                shares[item, slot] = np.exp(logs[slot, item] - top)
            total += shares[item, slot]
        gains[item] = np.log(total) + (top if underflowed else 0.0)
        for slot in range(len(logs)):
            shares[item, slot] = np.sqrt(shares[item, slot] / total)


@step
def user_kernel(
    features: Features,
    lists: Lists,
    user: int,
    logs: Array,
    weights: Array,
    context: Array,
    noises: Array,
) -> Kernel:
    """Return the kernel mixture of `logs` over a user's candidates, followed by their context."""
    start, end, size = lists.offsets[user], lists.offsets[user + 1], logs.shape[1]
    rows, gains = np.empty(size, np.int32), logs[0]
    shares = np.empty((size, len(logs) if len(logs) > 1 else 0))
    if len(logs) > 1:
        gains = np.empty(size)
        _mix(logs, weights, end - start, gains, shares)
    for item in range(end - start):
        rows[item] = lists.rows[start + item]
    for extra in range(len(context)):
        rows[end - start + extra], gains[end - start + extra] = context[extra], -np.inf
        entry = find(lists.rows, start, end, context[extra])
        if entry >= 0 and noises[extra] == 0:  # already in the slate
            gains[entry - start] = -np.inf
    return Kernel(features, rows, gains, shares)


@compiled
def qualities(
    lists: Lists, user: int, weights: Array, sharpness: float, k: int, context: Array
) -> Array:
    """Return the bounded `q` of `component_logs`, each with a trace equal to its weight."""
    logs = component_logs(lists, user, weights, sharpness, k, context)
    slot, count = 0, logs.shape[1] - len(context)
    for weight in weights:
        if weight > 0:
            trace = 0.0
            for item in range(logs.shape[1]):
                logs[slot, item] = np.exp(logs[slot, item] / 2)
                trace += logs[slot, item] ** 2 if item < count else 0.0
            for item in range(logs.shape[1]):
                logs[slot, item] *= np.sqrt(weight / trace)
            slot += 1
    return logs
