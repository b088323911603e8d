"""Factors `B` of kernels `L = B B'`: from features or a matrix, and conditioned on items."""

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled
from dppspark.dpp.kernel import EXHAUSTED
from dppspark.dpp.simd import copy_scaled, new_matrix, total, zeros
from dppspark.errors import InputError

# What single precision can do to a valid kernel, relative to its largest entry or eigenvalue.
_ROUNDING = 1e-6


def factor_of(kernel: Array) -> Array:
    """Return a factor of a finite matrix that is symmetric and positive semidefinite."""
    if kernel.shape[0] != kernel.shape[1]:
        raise InputError(f"The kernel must be square, but has shape {kernel.shape}.")
    gaps = np.abs(kernel - kernel.T)
    if gaps.max() > _ROUNDING * np.abs(kernel).max():
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        raise InputError(
            f"The kernel is not symmetric: entry [{i}, {j}] is {kernel[i, j]:.6g} "
            f"but entry [{j}, {i}] is {kernel[j, i]:.6g}."
        )
    # On a unit diagonal, an item of low quality is as accurate as any other.
    diagonal = np.diag(kernel)
    largest = np.abs(kernel).max() or 1.0
    scales = np.sqrt(np.where(diagonal > 0, diagonal, largest))
    values, vectors = np.linalg.eigh((kernel + kernel.T) / 2 / np.outer(scales, scales))
    if values[0] < -_ROUNDING * values[-1]:
        scales = np.ones(len(kernel))  # rounding may be large beside a tiny diagonal entry
        values, vectors = np.linalg.eigh((kernel + kernel.T) / 2)
    if values[0] < -_ROUNDING * values[-1]:
        raise InputError(
            "The kernel is indefinite, not positive semidefinite: its eigenvalues run from "
            f"{values[0]:.6g} to {values[-1]:.6g}."
        )
    # The most negative eigenvalue shows how large the noise in the positive ones is.
    real = values > max(-4 * values[0], values[-1] * len(values) * np.finfo(float).eps)
    lengths = np.where(diagonal > 0, scales, 0.0)
    return np.ascontiguousarray(lengths[:, None] * vectors[:, real] * np.sqrt(values[real]))


def condition(factor: Array, items: Array, noises: Array) -> tuple[Array, Array]:
    """Return the factor of the kernel given `items`, and whether each added a direction.

    With no noise this is the Schur complement: every row loses its part along the item. With
    noise it loses less, as in `kernel.absorb`. Rows that have nothing left become 0.
    """
    squares = np.einsum("ij,ij->i", factor, factor)
    factor, added = factor.copy(), np.zeros(len(items), bool)
    for slot, (item, noise) in enumerate(zip(items, noises, strict=True)):
        direction = factor[item].copy()
        left, noise = direction @ direction, noise * squares[item]
        if left > EXHAUSTED * squares[item]:
            removed = (1 - np.sqrt(noise / (left + noise))) / left
            factor -= np.outer(factor @ direction, removed * direction)
            added[slot] = True
    factor[np.einsum("ij,ij->i", factor, factor) <= EXHAUSTED * squares] = 0.0
    return factor, added


def side_by_side(features: Array, qualities: Array) -> Array:
    """Return `[diag(q_1) F, diag(q_2) F, ...]`, a factor of the sum of the components."""
    return checked_side_by_side(features, qualities)[0]


@compiled
def checked_side_by_side(features: Array, qualities: Array) -> tuple[Array, bool]:
    """Also say whether no quality is negative, and the sum of the factor's squares is finite."""
    count, width = features.shape
    factor, squares, signs = new_matrix(count, len(qualities) * width), zeros(), True
    for item in range(count):
        for component in range(len(qualities)):
            quality, block = qualities[component, item], factor[item, component * width :]
            squares = squares + copy_scaled(quality, features[item], block)
            signs &= quality >= 0
    return factor, signs and total(squares) < np.inf
