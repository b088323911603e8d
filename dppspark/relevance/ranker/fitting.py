"""Fitting a ranker to examples, from built-in coefficients that few examples leave as they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array
from dppspark.relevance.ranker.network import Ranker, probabilities

_PENALTY = 10.0  # on a coefficient's squared distance from the built-in one, per deviation
_BIAS_PENALTY = 0.1
_LEAST_SPREAD = 0.3  # a signal that hardly varies must not get a huge coefficient
_HIDDEN = 16
_HITS_FOR_HIDDEN = 1_000
_STEPS, _BATCH, _RATE, _DECAY = 600, 512, 0.01, 3.0


class Examples(NamedTuple):
    """(examples, signals), whether each was a hit, and the log odds that sampling adds."""

    signals: Array
    hits: Array
    offsets: Array

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        """Put examples end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def fit_ranker(parts: Sequence[Examples], coefficients: Array, bias: float) -> Ranker:
    """Return the ranker that the examples move the built-in `coefficients` and `bias` to."""
    if not any(len(part.hits) for part in parts):
        return Ranker.of(centre=0 * coefficients, weights=[coefficients], biases=[bias], outputs=[])
    signals, hits, offsets = Examples.joined(parts)
    centre, spread = signals.mean(axis=0), signals.std(axis=0).clip(min=_LEAST_SPREAD)
    inputs = np.column_stack([(signals - centre) / spread, np.ones(len(hits), np.float32)])
    prior = np.append(coefficients * spread, bias + coefficients @ centre).astype(np.float32)
    weights, outputs = _logistic(inputs, hits, offsets, prior)[None], np.empty(0)
    if hits.sum() >= _HITS_FOR_HIDDEN:
        extra, outputs = _hidden_layer(inputs, hits, offsets + inputs @ weights[0])
        weights = np.vstack([weights + extra[:1], extra[1:]])
    return Ranker.of(
        centre=centre, weights=weights[:, :-1] / spread, biases=weights[:, -1], outputs=outputs
    )


def _logistic(inputs: Array, hits: Array, offsets: Array, prior: Array) -> Array:
    """Newton's method on the penalised log loss, from the best constant, with halved steps."""
    penalties = np.append(np.full(len(prior) - 1, _PENALTY), _BIAS_PENALTY)

    def loss(weights: Array) -> float:
        logits = inputs @ weights + offsets
        errors = np.logaddexp(0, np.where(hits, -logits, logits)).sum(dtype=np.float64)
        return errors + penalties @ (weights - prior) ** 2 / 2

    weights = np.zeros_like(prior)
    weights[-1] = np.log((hits.sum() + 1) / ((~hits).sum() + 1)) - offsets.mean()
    current = loss(weights)
    for _ in range(30):
        chances = probabilities(inputs @ weights + offsets)
        gradient = inputs.T @ (chances - hits) + penalties * (weights - prior)
        rooted = inputs * np.sqrt(chances * (1 - chances))[:, None]
        step = np.linalg.solve(rooted.T @ rooted + np.diag(penalties), gradient).astype(np.float32)
        if gradient @ step < 0.1:
            break
        while (trial := loss(weights - step)) > current and np.abs(step).max() > 1e-6:
            step /= 2
        weights, current = weights - step, trial
    return weights


def _hidden_layer(inputs: Array, hits: Array, base: Array) -> tuple[Array, Array]:
    """Fit what the `base` logits miss, by Adam. Return weights as in `Ranker`, and its outputs."""
    rng, width = np.random.default_rng(0), inputs.shape[1]
    parameters = np.zeros((_HIDDEN + 1, width + 1), np.float32)
    weights, outputs = parameters[:, :-1], parameters[1:, -1]
    weights[1:, :-1] = rng.standard_normal((_HIDDEN, width - 1)) * 0.5 / np.sqrt(width)
    decay = np.full(width + 1, _DECAY / hits.sum(), np.float32)
    decay[-2] = 0  # the biases
    mean, square, gradient = (np.zeros_like(parameters) for _ in range(3))
    for step in range(1, _STEPS + 1):
        rows = rng.integers(len(hits), size=_BATCH)
        batch = inputs[rows]
        sums = batch @ weights.T
        hidden = sums[:, 1:].clip(min=0)
        errors = (probabilities(base[rows] + sums[:, 0] + hidden @ outputs) - hits[rows]) / _BATCH
        slopes = np.column_stack([errors, np.outer(errors, outputs) * (hidden > 0)])
        gradient[:, :-1], gradient[1:, -1] = slopes.T @ batch, hidden.T @ errors
        penalised = gradient + decay * parameters
        mean += 0.1 * (penalised - mean)
        square += 0.01 * (penalised**2 - square)
        rate = _RATE * (1 - step / _STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        parameters -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights, outputs
