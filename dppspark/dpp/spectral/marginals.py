"""Items' chances in a k-DPP, from a tridiagonal form and no eigenvectors (compiled).

Give each set the weight `det(L_S) (z / tilt)^|S|`. The sets that hold item i have the share
`K_ii(z)` of the total `Z(z)`, where `K = L inv(L + tilt / z)`. Both `Z` and `Z K_ii` are
polynomials in z, and the chance is the ratio of their k-th coefficients. A sum over N points of the
unit circle gives those, plus the coefficients N away, which the tilt makes smaller than rounding.
"""

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf, step
from dppspark.dpp.kernel import dot
from dppspark.dpp.simd import LANES, load, new_rows, store
from dppspark.dpp.spectral.householder import BAND, DIAGONAL, SCALE, SPARE_ROWS, reflect
from dppspark.dpp.spectral.symmetric_polynomials import find_tilt

_BLOCK = 64  # items at a time


@step
def _circle(values: Array, tilt: float, k: int) -> tuple[Array, Array]:
    """Return the points above the real axis, and `Z(z) / z^k` at each, scaled to a real sum of 1.

    By Bernstein's inequality, a size N away from k has a chance under `exp(-35)`.
    """
    variance, total = 0.0, 0.0
    for value in values:
        head = value / (value + tilt)
        variance += head * (1 - head)
    count = int(7 + np.sqrt(35 + 18 * variance))
    points, weights = np.empty(count, np.complex128), np.empty(count, np.complex128)
    for j in range(count):
        angle = np.pi * (j + 0.5) / count
        points[j] = complex(np.cos(angle), np.sin(angle))
        weights[j] = complex(np.cos(k * angle), -np.sin(k * angle))
    for value in values:
        head = value / (value + tilt)
        for j in range(count):
            weights[j] *= 1 - head + head * points[j]
    for j in range(count):
        total += weights[j].real
    for j in range(count):
        weights[j] *= 1 / total
    return points, weights


@leaf
def _add_resolvent(
    form: Array, shift: complex, weight: complex, columns: Array, count: int, work: Array
) -> None:
    """Add the real part of `weight * y' inv(T + shift) y` to `work[0]`, for each column y.

    With `T + shift = U D U'` and `U x = y`, the product is the sum of `x^2 / D`.
    """
    sums, reals, imaginaries, link, band = work[0], work[1], work[2], 0j, 0.0
    for i in range(len(form) - SPARE_ROWS):
        pivot = form[DIAGONAL, i] + shift - band * link
        inverse = pivot.conjugate() * (1 / (pivot.real**2 + pivot.imag**2))
        share = weight * inverse
        for j in range(0, count, LANES):
            a, b = load(reals, j), load(imaginaries, j)
            a, b = (
                load(columns[i], j) - link.real * a + link.imag * b,
                -link.real * b - link.imag * a,
            )
            store(sums, j, load(sums, j) + share.real * (a * a - b * b) - 2 * share.imag * (a * b))
            store(reals, j, a)
            store(imaginaries, j, b)
        band = form[BAND, i]
        link = band * inverse


@compiled
def marginals(form: Array, values: Array, factor: Array, items: Array, k: int) -> Array:
    """Return the items' chances. With `s = tilt / z`, `K_ii` is `b' inv(B' B + s) b` for the item's
    row b, or else `1 - s inv(B B' + s)[i, i]`."""
    (side, width), tilt = (min(factor.shape), factor.shape[1]), find_tilt(values, k)
    (points, weights), chances = _circle(values, tilt, k), np.empty(len(items))
    scale = 1 / np.sqrt(form[SCALE, 0])
    for first in range(0, len(items), _BLOCK):
        block = items[first : first + _BLOCK]
        columns, work = new_rows(side + 1, len(block)), new_rows(3, len(block))
        for j in range(len(block)):
            if side == width:
                for i in range(side):
                    columns[i, j] = factor[block[j], i] * scale
            elif dot(factor, block[j], factor, block[j], width) > 0:
                columns[block[j], j] = work[0, j] = 1.0
        reflect(form, columns, len(block), np.bool_(True))
        for j in range(len(points)):
            shift = tilt / form[SCALE, 0] * points[j].conjugate()
            weight = weights[j] if side == width else -shift * weights[j]
            _add_resolvent(form, shift, weight, columns, len(block), work)
        for j in range(len(block)):
            chances[first + j] = min(max(work[0, j], 0.0), 1.0)
    return chances
