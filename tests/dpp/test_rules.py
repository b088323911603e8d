"""The laws of the DPP blends under pins and repulsion, and their propensities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dppspark.slates.choose import choose_slates
from dppspark.slates.propensities import propensities
from dppspark.slates.spec import MODES, SlateSpec
from tests.dpp import oracle
from tests.dpp.batches import alike_users, floors_of

rng = np.random.default_rng(0)
FEATURES, SCORES, WEIGHTS = rng.normal(size=(8, 5)), rng.random((8, 2)), np.array([0.25, 0.75])
GROUPS = [[item % 4] for item in range(8)]


def mixed_kernel(features):
    return np.tensordot(WEIGHTS, oracle.score_kernels(features, SCORES, 0.6), 1)


@pytest.mark.parametrize("alike", [0, 8])
def test_sampling_with_a_pin_is_the_conditional_law(alike):
    batch = alike_users(4000, FEATURES + alike, SCORES, 4, pins=[2])
    slates = choose_slates(batch, SlateSpec(4, mode="sample", diversity=0.6), WEIGHTS)
    oracle.assert_follows(
        slates.rows, oracle.law(mixed_kernel(FEATURES + alike), [4], lambda s: 2 in s)
    )


def test_greedy_with_pins_repels_their_look_alikes():
    batch = alike_users(1, FEATURES, SCORES, 5, pins=[2, 6], slots=[3, -1])
    first, second, third = oracle.greedy(mixed_kernel(FEATURES), 3, given=[2, 6])
    slate = choose_slates(batch, SlateSpec(5, diversity=0.6), WEIGHTS).rows[0]
    assert slate.tolist() == [6, first, second, 2, third]


@pytest.mark.parametrize("alike", [0, 8])
def test_repulsion_is_conditioning_on_shown_items_with_noise_on_their_diagonal(alike):
    kernel, shown = mixed_kernel(FEATURES + alike), [1, 5]
    seen = kernel[np.ix_(shown, shown)]
    kernel -= kernel[:, shown] @ np.linalg.solve(seen + np.diag(np.diag(seen)) / 3, kernel[shown])
    batch = alike_users(3000, FEATURES + alike, SCORES, 3, shown=shown)
    greedy, sample = (
        choose_slates(batch, SlateSpec(3, mode=m, diversity=0.6), WEIGHTS) for m in MODES
    )
    assert greedy.rows[0].tolist() == oracle.greedy(kernel, 3)
    oracle.assert_follows(sample.rows, oracle.law(kernel, [3]))


@pytest.mark.parametrize(
    ("blend", "rules", "exact"),
    [
        ("kernel", {"pins": [2], "shown": [5]}, True),
        ("mixture", {"pins": [2]}, True),
        ("eigen", {"pins": [2]}, False),
        ("kernel", {"groups": GROUPS}, False),
        ("kernel", {"floors": floors_of([np.arange(8) < 2], [1])}, False),
        ("kernel", {"floors": floors_of([np.arange(8) < 3], [], 0.2)}, False),
    ],
)
def test_propensities_match_frequencies_and_recover_a_click_rate(blend, rules, exact):
    settings, users = SlateSpec(3, blend, "sample", 0.6), 1500
    batch = alike_users(users, FEATURES, SCORES, 3, **rules)
    slates = choose_slates(batch, settings, WEIGHTS)
    chances, flags = propensities(batch, settings, WEIGHTS, 0.6, slates)
    shown = np.bincount(slates.rows.ravel(), minlength=8)
    assert (flags == exact).all()
    assert_allclose(
        np.bincount(slates.rows.ravel(), chances.ravel()) / shown, shown / users, atol=0.04
    )
    rates = 0.2 + 0.7 * SCORES[:, 1]  # the slates favour what is clicked, so a plain mean is biased
    clicks = np.random.default_rng(1).random(chances.shape) < rates[slates.rows]
    estimates = (clicks / chances).sum(axis=1) / 8
    assert abs(estimates.mean() - rates.mean()) < 3 * estimates.std() / np.sqrt(users)
