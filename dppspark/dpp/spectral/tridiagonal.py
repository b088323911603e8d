"""Eigenvalues, and chosen eigenvectors, of a symmetric tridiagonal matrix (compiled).

LAPACK's routines for both wait on one division after another, which is most of the cost of a small
kernel. These keep their divisions off that chain, and are accurate relative to the largest
eigenvalue, as is the Gram matrix that they come from. The largest must be about 1 or more.
"""

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import leaf, step
from dppspark.dpp.simd import multiply_add, new_rows

_NEGLIGIBLE = 1e-32  # a squared off-diagonal entry this small counts as zero


@leaf
def _qr_sweep(diagonal: Array, squares: Array, size: int, shift: float) -> None:
    """Take one shifted QR step on the leading block; `squares` is the squared off-diagonal.

    The rotations follow from the leading minors `p` of `T - shift`, by their three-term recurrence,
    and from `r[i] = p[i]^2 + squares[i] * r[i - 1]`.
    """
    before, minor, norm, sine = 1.0, diagonal[0] - shift, 1.0, 0.0
    inverse, gamma = 1.0, minor
    for i in range(size - 1):
        if not 1e-100 < norm < 1e100:
            scale = np.sqrt(inverse)
            before, minor, norm, inverse = before * scale, minor * scale, 1.0, 1.0
        square, following = max(squares[i], _NEGLIGIBLE / 100), diagonal[i + 1]
        grown = multiply_add(square, norm, minor * minor)  # the next step waits on `norm`
        if i:
            squares[i - 1] = sine * (grown * inverse)
        inverse = 1 / grown
        sine, norm = square * norm * inverse, grown
        before, minor = minor, (following - shift) * minor - square * before
        next_gamma = minor * before * inverse
        diagonal[i], gamma = gamma + (following - next_gamma), next_gamma
    squares[size - 2], diagonal[size - 1] = sine * (minor * minor * inverse), gamma + shift


@step
def eigenvalues(diagonal: Array, band: Array, values: Array) -> None:
    """Write the eigenvalues, descending."""
    side = len(values)
    squares = np.empty(side)
    for i in range(side):
        values[i], squares[i] = diagonal[i], band[i] ** 2
    for size in range(side, 1, -1):
        # Wilkinson's shift converges in a few sweeps, unless it is lost in rounding beside two
        # equal eigenvalues. The entry is then as small as rounding, so the bar rises to meet it.
        negligible = _NEGLIGIBLE
        while squares[size - 2] > negligible:
            negligible *= 1.5
            half, square = (values[size - 2] - values[size - 1]) / 2, squares[size - 2]
            root = np.copysign(np.sqrt(half * half + square), half)
            _qr_sweep(values, squares, size, values[size - 1] - square / (half + root))
    for i in range(side):  # they come nearly in order
        value, slot = values[i], i
        while slot and values[slot - 1] < value:
            values[slot], slot = values[slot - 1], slot - 1
        values[slot] = value


@leaf
def _eliminate(diagonal: Array, band: Array, shifts: Array, down: Array, up: Array) -> None:
    """Write the pivots of `T - shift` from the top and from the bottom, for all shifts at once."""
    last, tiny = len(diagonal) - 1, _NEGLIGIBLE  # stands in for a pivot of exactly 0
    for i in range(last + 1):
        above, below = (band[i - 1] ** 2, band[last - i] ** 2) if i else (0.0, 0.0)
        for j in range(len(shifts)):
            upper = diagonal[i] - shifts[j] - (above / down[i - 1, j] if i else 0.0)
            lower = diagonal[last - i] - shifts[j] - (below / up[last - i + 1, j] if i else 0.0)
            down[i, j] = upper if abs(upper) > tiny else tiny
            up[last - i, j] = lower if abs(lower) > tiny else tiny


@step
def eigenvectors(diagonal: Array, band: Array, values: Array) -> Array:
    """Return the eigenvectors of some well separated eigenvalues, unscaled, as padded columns.

    A twisted factorisation (Dhillon and Parlett) is one step of inverse iteration, from the
    coordinate where the eigenvector is largest.
    """
    side, count = len(diagonal), len(values)
    down, up, vectors = np.empty((side, count)), np.empty((side, count)), new_rows(side + 1, count)
    _eliminate(diagonal, band, values, down, up)
    for j in range(count):
        twist, least = 0, np.inf
        for i in range(side):
            size = abs(down[i, j] + up[i, j] - (diagonal[i] - values[j]))
            if size < least:
                twist, least = i, size
        vectors[twist, j] = entry = 1.0
        for i in range(twist - 1, -1, -1):
            vectors[i, j] = entry = -band[i] / down[i, j] * entry
        entry = 1.0
        for i in range(twist + 1, side):
            vectors[i, j] = entry = -band[i - 1] / up[i, j] * entry
    return vectors
