from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from dppspark.mondrian.inputs.likelihood import group_loss
from dppspark.mondrian.inputs.warp import _Loss, _Pieces, learn_warp
from tests.mondrian.oracles import laplace, waves


def test_the_loss_is_the_gaussian_likelihood_at_the_best_variance():
    points, labels = waves(30)
    covariance = laplace(points, 1) + 0.2 * np.eye(30)
    variance = labels @ np.linalg.solve(covariance, labels) / 30
    exact = -2 * multivariate_normal(cov=variance * covariance).logpdf(labels)
    loss = group_loss(points[None], labels[None], 0.2)[0]
    assert loss + 30 * np.log(2 * np.pi * np.e) == pytest.approx(exact)


def test_rounding_errors_do_not_grow_while_scales_are_learned():
    points, labels = waves(5000)
    first, second = (learn_warp(points, labels * unit)(points) for unit in (1, 3))
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_the_gradient_matches_finite_differences():
    points, labels = waves(60)
    points = np.c_[points.round(1), np.ones(60)]
    pieces = _Pieces(points)
    loss = partial(_Loss(pieces, points, labels), groups=np.arange(40).reshape(2, 20))
    at = np.random.default_rng(0).normal(0, 0.3, len(pieces.guess))
    np.testing.assert_allclose(
        loss(at)[1], approx_fprime(at, lambda x: loss(x)[0], 1e-6), atol=1e-3
    )
