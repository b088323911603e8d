"""Every blend against exact laws found by enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dppspark import DPP, Eigenmixture, KernelMixture, Mixture, expected_precision
from dppspark.dpp.columns import ColumnSampler
from dppspark.dpp.randomness import draw_keys
from dppspark.dpp.spectral.spectrum import Spectrum
from tests.dpp import oracle
from tests.dpp.oracle import LAWS, assert_follows

PARTS = [DPP.from_features(**component) for component in LAWS["components"]]
BLENDS = {
    "first_component": PARTS[0],
    "mixture": Mixture(PARTS, LAWS["weights"]),
    "kernel_mixture": KernelMixture(PARTS, LAWS["weights"]),
    "eigenmixture": Eigenmixture(PARTS, LAWS["weights"]),
    "eigenmixture_counts_1_2": Eigenmixture(PARTS, counts=[1, 2]),
}
KERNELS = {
    "full rank": (lambda rows: rows @ rows.T)(np.random.default_rng(0).normal(size=(6, 9))),
    "identity": np.eye(6),
    "duplicates": np.kron(np.diag([1.0, 1.0, 2.0]), np.ones((2, 2))),
    "near copies": 0.97 + 0.03 * np.diag([1, 1, 1, 2, 3, 4]),
}


@pytest.mark.parametrize("name", BLENDS)
def test_marginals_likelihood_and_precision(name):
    blend, exact = BLENDS[name], LAWS["laws"][name]
    chances = np.exp([blend.log_prob(items, 3) for items in LAWS["subsets"]])
    clicked = np.isin(np.arange(7), LAWS["clicked"])
    assert_allclose(blend.marginals(3), exact["marginals"], atol=1e-10)
    assert_allclose(chances, exact["probabilities"], atol=1e-10)
    assert_allclose(expected_precision(blend, clicked, 3), exact["expected_precision"], atol=1e-10)


@pytest.mark.parametrize("name", BLENDS)
def test_samples_in_bulk_and_one_by_one(name):
    exact = dict(zip(map(tuple, LAWS["subsets"]), LAWS["laws"][name]["probabilities"], strict=True))
    assert_follows(BLENDS[name].sample(3, seed=1, draws=50_000), exact)
    assert_follows([BLENDS[name].sample(3, seed) for seed in range(20_000)], exact)


@pytest.mark.parametrize("name", LAWS["greedy"])
def test_greedy_order(name):
    assert BLENDS[name].greedy(3).tolist() == LAWS["greedy"][name]


def test_eigenmixture_greedy_is_greedy_on_the_span_of_top_eigenvectors():
    tops = [np.linalg.svd(p.factor)[0][:, :s] for p, s in zip(PARTS, (1, 2), strict=True)]
    basis = np.linalg.qr(np.hstack(tops))[0]
    assert BLENDS["eigenmixture"].greedy(3).tolist() == oracle.greedy(basis @ basis.T, 3)


def test_mixture_greedy_draws_a_component():
    firsts = [BLENDS["mixture"].greedy(3, seed).tolist() == [4, 1, 6] for seed in range(2000)]
    assert np.mean(firsts) == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_with_equal_eigenvalues_or_alike_items(name):
    exact, process = oracle.law(KERNELS[name], [2]), DPP.from_kernel(KERNELS[name])
    assert_allclose(process.marginals(2), oracle.marginals(exact, 6), atol=1e-10)
    assert_follows([process.sample(2, seed) for seed in range(5000)], exact)
    fresh = (DPP(process.factor).sample(2, seed, draws=1)[0] for seed in range(2000))
    assert_follows(list(fresh), exact)  # each finds only the eigenvectors that it drew


def test_unconstrained():
    kernel = KERNELS["full rank"] / 8
    exact, process = oracle.law(kernel, range(7)), DPP.from_kernel(kernel)
    assert_follows(process.sample(draws=20_000), exact)
    assert_allclose(process.marginals(), np.diag(kernel @ np.linalg.inv(kernel + np.eye(6))))
    assert_allclose([np.exp(process.log_prob(s)) for s in exact], list(exact.values()))


@pytest.mark.parametrize("k", [3, None])
def test_conditioning_keeps_positions(k):
    kernel = KERNELS["full rank"]
    exact = oracle.law(kernel, range(7) if k is None else [k], lambda s: 4 in s and 1 not in s)
    given = DPP.from_kernel(kernel).condition(include=[4]).condition(exclude=[1])
    assert_follows([given.sample(k, seed) for seed in range(3000)], exact)
    assert_allclose(given.marginals(k), oracle.marginals(exact, 6), atol=1e-10)
    assert_allclose([np.exp(given.log_prob(s, k)) for s in exact], list(exact.values()))
    assert given.log_prob([0, 2, 3], k) == given.log_prob([0, 1, 4], k) == -np.inf
    assert DPP.from_kernel(kernel).condition([4]).greedy(3)[1:].tolist() == oracle.greedy(
        kernel, 2, [4]
    )


@pytest.mark.parametrize("second", [PARTS[0], DPP.from_features(np.arange(1.0, 8)[:, None])])
def test_dependent_or_low_rank_components_share_one_rule(second):
    blend = Eigenmixture([PARTS[0], second])
    chances = {tuple(items): np.exp(blend.log_prob(items, 3)) for items in LAWS["subsets"]}
    assert sum(chances.values()) == pytest.approx(1)
    assert_allclose(blend.marginals(3), oracle.marginals(chances, 7), atol=1e-9)
    assert_follows(blend.sample(3, draws=20_000), chances)
    assert len(set(blend.greedy(3))) == 3


@pytest.mark.parametrize("width", [64, 16])  # by rows; or by columns, then eigenvectors
def test_many_draws_from_many_items_match_the_marginals(width):
    rng, draws = np.random.default_rng(0), 20_000
    process = DPP.from_features(rng.normal(size=(150, width)), rng.random(150) + 0.2)
    sets = process.sample(8, seed=1, draws=draws)
    chances = process.marginals(8)
    errors = np.bincount(sets.ravel(), minlength=150) / draws - chances
    assert (np.abs(errors) < 4.5 * np.sqrt(chances / draws)).all()
    assert (np.diff(sets) > 0).all()
    assert (sets[0] == process.sample(8, seed=1)).all()


def _tags(seed):
    rng = np.random.default_rng(seed)
    return (rng.random((10, 6)) < 0.4) * (rng.random((10, 1)) + 0.3)


FACTORS = {
    "tags": _tags(0),
    "tags of graded quality": _tags(1) * np.logspace(0, -3, 10)[:, None],
    "alike items": 1 + 0.05 * np.random.default_rng(2).normal(size=(9, 20)),
    "rank of k": np.random.default_rng(3).normal(size=(9, 4)) @ np.eye(4, 7).cumsum(axis=1),
}


@pytest.mark.parametrize("name", FACTORS)
def test_samples_by_columns_are_exact_keyed_and_need_no_spectrum(name):
    factor, keys = FACTORS[name], draw_keys(0, 30_000)
    sampler = ColumnSampler(spectrum := Spectrum(factor), 4)
    sets = sampler.sample(keys)
    assert_follows(sets, oracle.law(factor @ factor.T, [4]))
    assert (ColumnSampler(Spectrum(factor), 4).sample(keys[500:520]) == sets[500:520]).all()
    assert spectrum._parts is None
    assert_follows(sampler.sample_spectrally(keys), oracle.law(factor @ factor.T, [4]))


@pytest.mark.parametrize("name", FACTORS)
def test_marginals_of_low_rank_and_alike_items(name):
    factor = FACTORS[name]
    exact = oracle.marginals(oracle.law(factor @ factor.T, [4]), len(factor))
    assert_allclose(DPP.from_features(factor).marginals(4), exact, atol=1e-8)
