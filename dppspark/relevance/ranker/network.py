"""The ranker: a logistic model, plus a small hidden layer for what that leaves unexplained."""

from typing import Any, NamedTuple

import numpy as np

from dppspark.arrays import Array, plain
from dppspark.compiled import compiled, leaf

_BLOCK = 256


class Ranker(NamedTuple):
    """The logit is `z[0] + outputs @ relu(z[1:])`, for `z = weights @ (x - centre) + biases`.

    Row 0 of `weights` thus has the logistic model's coefficients.
    """

    centre: Array
    weights: Array
    biases: Array
    outputs: Array

    @classmethod
    def of(cls, **parts: Any) -> Ranker:
        """Make one from lists or arrays."""
        return cls(**{name: plain(part, np.float32) for name, part in parts.items()})

    def saved(self) -> dict[str, list]:
        """Return plain values from which `of` makes the same ranker."""
        return {name: part.tolist() for name, part in self._asdict().items()}

    def logits(self, signals: Array) -> Array:
        """Return the log odds of each column of (signals, candidates)."""
        return _logits(self, plain(signals, np.float32))


def probabilities(logits: Array) -> Array:
    """Return the logistic function."""
    return 1 / (1 + np.exp(-logits.clip(-60, 60)))


@compiled
def _logits(ranker: Ranker, signals: Array) -> Array:
    """Sum in one order for every candidate, so that its neighbours in a batch change no bit."""
    count, total = signals.shape
    logits = np.zeros(total + _BLOCK, np.float32)
    block, sums = np.zeros((count + 3, _BLOCK), np.float32), np.empty(_BLOCK, np.float32)
    for start in range(0, total, _BLOCK):
        for row in range(count):
            given, centre = signals[row, start : start + _BLOCK], ranker.centre[row]
            for lane in range(len(given)):
                block[row, lane] = given[lane] - centre
        own = logits[start : start + _BLOCK]
        for unit in range(len(ranker.weights)):
            _weigh(block, ranker.weights[unit], ranker.biases[unit], sums)
            output = ranker.outputs[unit - 1] if unit else np.float32(1)
            floor = np.float32(0 if unit else -np.inf)
            for lane in range(_BLOCK):
                own[lane] += output * max(sums[lane], floor)
    return logits[:total]


@leaf
def _weigh(block: Array, weights: Array, bias: np.float32, sums: Array) -> None:
    """Set `sums` to `weights @ block + bias`, four rows at a time. Rows past the last are 0."""
    for lane in range(_BLOCK):
        sums[lane] = bias
    last = len(weights) - 1
    for row in range(0, len(weights), 4):
        a, b = weights[row], weights[min(row + 1, last)]
        c, d = weights[min(row + 2, last)], weights[min(row + 3, last)]
        p, q, r, s = block[row], block[row + 1], block[row + 2], block[row + 3]
        for lane in range(_BLOCK):
            sums[lane] += a * p[lane] + b * q[lane] + c * r[lane] + d * s[lane]
