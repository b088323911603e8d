"""The likelihood of small groups of rows under a Gaussian process with the Laplace kernel."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from dppspark.compiled import compiled
from dppspark.mondrian.trees.process import MondrianProcess

GROUP_ROWS = 64
_LIFETIME_GROUPS, _LIFETIME_STEPS = 24, 12


def in_groups(rows: np.ndarray) -> np.ndarray:
    """Cut row numbers into (groups, size), and drop those that are left over."""
    size = min(GROUP_ROWS, len(rows))
    return rows[: len(rows) - len(rows) % size].reshape(-1, size)


def likeliest_lifetime(points: np.ndarray, labels: np.ndarray, process: MondrianProcess) -> float:
    """Return the lifetime, up to that of `process`, that makes the labels most likely."""
    if not (process.size and np.ptp(labels)):
        return process.lifetime
    groups = in_groups(np.arange(len(points)))[:_LIFETIME_GROUPS]
    offsets = points[groups] - process.lower
    grouped = (labels[groups] - labels.mean()) / labels.std()

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        lifetime, noise = np.exp(logs)
        value, by_points, by_noise = group_loss(offsets * lifetime, grouped, noise)
        return value, np.array([np.vdot(by_points, offsets) * lifetime, by_noise * noise])

    longest = np.log(process.lifetime)
    first = min(np.log(4 / process.size), longest)
    bounds, options = [(first - 5, longest), (-12, 5)], {"maxiter": _LIFETIME_STEPS}
    found = minimize(loss, [first, -2], jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return float(np.exp(found.x[0]))


def group_loss(
    points: np.ndarray, labels: np.ndarray, noise: float
) -> tuple[float, np.ndarray, float]:
    """Return minus twice the log likelihood, and its gradients in `points` and in `noise`.

    Groups are independent, each with covariance s (exp(-|x - x'|) + noise I), and the variance s
    takes its best value.

    Args:
        points: (groups, rows, dimensions) Coordinates.
        labels: (groups, rows) Centred labels.
    """
    groups, rows = labels.shape
    axes = np.ascontiguousarray(points.transpose(0, 2, 1))
    kernels = np.empty((groups, rows, rows))
    _negative_distances(axes, kernels)
    np.exp(kernels, out=kernels)
    inverses = kernels + noise * np.eye(rows)
    log_determinant = sum(map(_invert, inverses))
    duals = np.matmul(inverses, labels[:, :, None])[:, :, 0]
    variance = max(np.vdot(duals, labels) / labels.size, 1e-100)
    duals /= np.sqrt(variance)
    by_axes = np.empty_like(axes)
    _fill_gradient(axes, kernels, inverses, duals, by_axes)
    by_noise = np.einsum("gii->", inverses) - np.vdot(duals, duals)
    return labels.size * np.log(variance) + log_determinant, by_axes.transpose(0, 2, 1), by_noise


def _invert(matrix: np.ndarray) -> float:
    """Invert a positive definite matrix in place, and return its log determinant."""
    factor, _ = dpotrf(matrix.T, overwrite_a=True)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    dpotri(factor, overwrite_c=True)
    _mirror(matrix)
    return log_determinant


@compiled
def _mirror(matrix: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column in range(row):
            matrix[column, row] = matrix[row, column]


@compiled
def _negative_distances(axes: np.ndarray, out: np.ndarray) -> None:
    groups, dimensions, rows = axes.shape
    for group in range(groups):
        for row in range(rows):
            line = out[group, row]
            for other in range(rows):
                line[other] = 0.0
            for axis in range(dimensions):
                places = axes[group, axis]
                place = places[row]
                for other in range(rows):
                    line[other] -= abs(place - places[other])


@compiled
def _fill_gradient(
    axes: np.ndarray, kernels: np.ndarray, inverses: np.ndarray, duals: np.ndarray, out: np.ndarray
) -> None:
    """Fill in the gradient, 2 sum_j (a_i a_j - inverse_ij) kernel_ij sign(x_i - x_j)."""
    groups, dimensions, rows = axes.shape
    weights = np.empty(rows)
    for group in range(groups):
        for row in range(rows):
            for other in range(rows):
                pair = duals[group, row] * duals[group, other] - inverses[group, row, other]
                weights[other] = pair * kernels[group, row, other]
            for axis in range(dimensions):
                places = axes[group, axis]
                place, total = places[row], 0.0
                for other in range(rows):
                    weight = weights[other]
                    total += weight if place > places[other] else 0.0
                    total -= weight if place < places[other] else 0.0
                out[group, axis, row] = 2 * total
