"""Inputs that break DPP code: extreme scales, high and low ranks, and bad numbers."""

import math
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dppspark import DPP, Eigenmixture, InputError, KernelMixture, Mixture
from dppspark.dpp.spectral.spectrum import Spectrum
from dppspark.dpp.spectral.symmetric_polynomials import log_normaliser
from dppspark.dpp.spectral.tridiagonal import eigenvalues

FEATURES = np.random.default_rng(0).normal(size=(120, 60))


@pytest.mark.parametrize("scale", [1e4, 1e-4, 1e100, 1e-100])
def test_a_k_dpp_ignores_scale(scale):
    plain, scaled = DPP.from_features(FEATURES), DPP.from_features(FEATURES * scale)
    items = plain.sample(50)
    assert_array_equal(scaled.sample(50), items)
    assert_array_equal(scaled.greedy(50), plain.greedy(50))
    assert_allclose(scaled.marginals(50), plain.marginals(50))
    assert scaled.log_prob(items, 50) == pytest.approx(plain.log_prob(items, 50))


@pytest.mark.parametrize("k", [100, 300, 392])
def test_large_k(k):
    features = np.random.default_rng(1).normal(size=(784, 392))
    process = DPP.from_kernel(features @ features.T)
    assert np.linalg.matrix_rank(features[process.sample(k)]) == k
    assert process.marginals(k).sum() == pytest.approx(k)


def test_thousands_of_equal_eigenvalues_do_not_underflow():
    assert log_normaliser(np.ones(5000), 2500) == pytest.approx(math.log(math.comb(5000, 2500)))
    assert_allclose(DPP(np.eye(1200)).marginals(600), 0.5)  # 1e359 sets, past any float


@pytest.mark.parametrize("method", ["sample", "greedy", "marginals"])
@pytest.mark.parametrize("blend", [lambda parts: parts[0], Mixture, KernelMixture, Eigenmixture])
def test_k_above_the_rank_names_both(blend, method):
    low = DPP.from_features(FEATURES[:, :3] @ FEATURES[:3])
    with pytest.raises(InputError, match=r"k = 5 .* rank of 3"):
        getattr(blend([low, low]), method)(5)


def test_identical_components_give_distinct_items():
    part = DPP.from_features(FEATURES, np.exp(3 * FEATURES[:, 0]))
    draws = Eigenmixture([part] * 3).sample(20, draws=50)
    assert all(len(set(draw)) == 20 for draw in draws)


def test_bad_kernels_say_why_and_rounding_is_accepted():
    with pytest.raises(InputError, match="not symmetric"):
        DPP.from_kernel([[1, 0.5], [0.1, 1]])
    with pytest.raises(InputError, match="indefinite"):
        DPP.from_kernel([[1, 2], [2, 1]])
    rounded = FEATURES.astype(np.float32) @ FEATURES.astype(np.float32).T
    assert DPP.from_kernel(rounded).rank == 60
    assert DPP.from_kernel(np.diag([1, 1, -1e-12])).rank == 2


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_numbers_name_the_row(bad):
    features, quality = FEATURES.copy(), np.ones(120)
    features[7, 3] = quality[9] = bad
    with pytest.raises(InputError, match="features: row 7"):
        DPP.from_features(features)
    with pytest.raises(InputError, match="quality: row 9"):
        DPP.from_features(FEATURES, quality)


@pytest.mark.parametrize("blend", [Mixture, KernelMixture, Eigenmixture])
def test_a_weight_of_zero_has_no_effect(blend):
    part, other = DPP.from_features(FEATURES), DPP.from_features(FEATURES[::-1, :2])
    both, alone = blend([other, part], [0, 1]), blend([part], [1])
    assert_array_equal(both.sample(5, draws=20), alone.sample(5, draws=20))
    assert_array_equal(both.greedy(5), alone.greedy(5))


def test_one_object_serves_any_k_and_a_generator():
    process, rng = DPP.from_features(FEATURES), np.random.default_rng(0)
    first = process.sample(5, seed=3)
    assert process.sample(20, rng).shape == (20,)
    assert process.sample(20, rng).tolist() != process.sample(20, rng).tolist()
    assert process.sample(0).shape == process.greedy(0).shape == (0,)
    assert_array_equal(process.sample(5, seed=3), first)


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 30), st.floats(0, 3))
def test_spectrum_rebuilds_its_kernel(seed, count, width, spread):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(count, width)) * (rng.random((count, width)) < rng.random())
    factor *= np.exp(spread * rng.normal(size=(count, 1)))
    spectrum, kernel = Spectrum(factor), factor @ factor.T
    rebuilt = spectrum.vectors.T * spectrum.values @ spectrum.vectors
    assert_allclose(rebuilt, kernel, atol=1e-9 * kernel.max())


def test_arrays_need_no_spark():
    code = "import sys; from dppspark import *; assert 'pyspark' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@given(st.integers(0, 10**6), st.integers(2, 300), st.floats(0, 6), st.booleans())
def test_eigenvalues_equal_lapacks_on_graded_and_clustered_spectra(seed, side, spread, clustered):
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=side).round(0 if clustered else 16)
    factor = np.linalg.qr(rng.normal(size=(side, side)))[0] * np.exp(spread * logs)
    factor = rng.permutation(
        factor @ np.linalg.qr(rng.normal(size=(side, side)))[0] if seed % 2 else factor.T
    )
    found, expected = Spectrum(factor).values, np.linalg.eigvalsh(factor.T @ factor)[::-1]
    assert_allclose(found, expected[: len(found)], atol=(side + 16) * 4e-16 * expected[0], rtol=0)
    assert expected[len(found) :].max(initial=0) < 1e-13 * expected[0]


def test_equal_eigenvalues_that_a_shift_cannot_part_are_found():
    solve, found = numba.njit(lambda *arrays: eigenvalues(*arrays)), np.empty(2)
    solve(np.full(2, 14.57), np.array([5e-16, 0]), found)
    assert_allclose(found, 14.57, rtol=1e-15)


@given(st.integers(0, 10**6), st.integers(1, 150), st.integers(1, 150), st.floats(0, 1.5))
def test_vectors_and_marginals_equal_those_of_a_dense_decomposition(seed, count, width, spread):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(count, width)) * np.exp(spread * rng.normal(size=(count, 1)))
    vectors, roots, _ = np.linalg.svd(factor, full_matrices=False)
    k, values = rng.integers(1, min(len(roots) // 2 + 1, 30) + 1), (roots / roots[0]) ** 2
    others = [np.poly(-np.delete(values, i)) for i in range(len(values))]
    drawn = values * [np.atleast_1d(sums)[k - 1] for sums in others] / np.poly(-values)[k]
    spectrum, items, few = Spectrum(factor), rng.permutation(count), np.empty((k, count))
    assert_allclose(spectrum.marginals(k, items), (vectors**2 @ drawn)[items], atol=1e-9)
    spectrum.write_vectors(np.arange(k) + 5, 5, few)
    assert_allclose(np.abs(few @ vectors[:, :k]), np.eye(k), atol=1e-6)


@pytest.mark.parametrize("width", [8, 200])
def test_an_excluded_item_has_no_chance(width):
    process = DPP.from_features(np.random.default_rng(0).random((30, width))).condition(exclude=[3])
    assert process.marginals(7)[3] == 0
    assert 3 not in process.sample(7, draws=200)


def test_a_row_that_overflows_or_a_negative_quality_is_named():
    with pytest.raises(InputError, match="row 1 overflows"):
        DPP.from_features([[1, 2], [1e200, 0]])
    with pytest.raises(InputError, match="row 1 is negative"):
        DPP.from_features([[1, 2], [1, 0]], [1, -1])


def test_a_factor_in_column_order_has_the_same_spectrum():
    plain, turned = DPP(FEATURES), DPP(np.asfortranarray(FEATURES))
    assert_array_equal(turned.spectrum.values, plain.spectrum.values)
