"""A symmetric matrix as `Q T Q'`, with `T` tridiagonal and `Q` a product of reflections (compiled).

The *form* is one array of padded rows. Row i holds the `u` of reflection `I - taus[i] u u'`, which
is 0 from entry i on. Its last rows are named below.
"""

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import leaf, step
from dppspark.dpp.simd import LANES, Packet, leading, load, new_rows, store, total, zeros
from dppspark.dpp.spectral.products import inner

DIAGONAL, BAND, TAUS = -1, -2, -3
VALUES, SCALE = -4, -5  # the eigenvalues of `T`, and what the matrix was divided by
SPARE_ROWS = 7  # those, after two of zeros


@leaf
def _make_reflection(u: Array, last: int, square: float) -> tuple[float, float]:
    """Turn a vector of squared length `square` into the `u` that gathers it into entry `last`.

    Return that entry, and tau.
    """
    norm = np.sqrt(square)
    norm = -norm if u[last] < -1e-6 * norm else norm  # the sign of a rounding error decides nothing
    u[last] = head = u[last] + norm
    return -norm, 1 / (norm * head) if square > 1e-200 else 0.0


@leaf
def gather(rows: Array, u: Array, length: int) -> None:
    """Reflect the first padded rows so that the last is along `u' rows`. This overwrites `u`."""
    square = 0.0
    for row in range(len(u)):
        square += u[row] ** 2
    tau = _make_reflection(u, len(u) - 1, square)[1]
    for j in range(0, length, LANES):
        along = zeros()
        for row in range(len(u)):
            along = along + u[row] * load(rows[row], j)
        along = tau * along
        for row in range(len(u)):
            store(rows[row], j, load(rows[row], j) - u[row] * along)


@leaf
def _update(row: Array, j: int, v: float, w: float, vs: Packet, ws: Packet) -> Packet:
    entries = load(row, j) - v * ws - w * vs
    store(row, j, entries)
    return entries


@leaf
def _update_and_multiply(a: Array, size: int, v: Array, w: Array, u: Array, product: Array) -> None:
    """Subtract `v w' + w v'` from a leading block, and write its product with `u`, in one pass.

    An entry left of the diagonal's packet stands for its mirror image too.
    """
    for j in range(0, size, LANES):
        store(product, j, zeros())
    for top in range((size - 1) // 4 * 4, -1, -4):  # four rows at a time share their loads
        r0, r1, r2, r3 = a[top], a[top + 1], a[top + 2], a[top + 3]
        v0, v1, v2, v3 = v[top], v[top + 1], v[top + 2], v[top + 3]
        w0, w1, w2, w3 = w[top], w[top + 1], w[top + 2], w[top + 3]
        u0, u1, u2, u3 = u[top], u[top + 1], u[top + 2], u[top + 3]
        s0 = s1 = s2 = s3 = zeros()
        for j in range(0, top + 1, LANES):
            vs, ws, us = load(v, j), load(w, j), load(u, j)
            e0, e1 = _update(r0, j, v0, w0, vs, ws), _update(r1, j, v1, w1, vs, ws)
            e2, e3 = _update(r2, j, v2, w2, vs, ws), _update(r3, j, v3, w3, vs, ws)
            s0, s1, s2, s3 = s0 + e0 * us, s1 + e1 * us, s2 + e2 * us, s3 + e3 * us
            if j + LANES <= top:
                store(product, j, load(product, j) + u0 * e0 + u1 * e1 + u2 * e2 + u3 * e3)
        product[top] += total(s0)
        product[top + 1] += total(s1)
        product[top + 2] += total(s2)
        product[top + 3] += total(s3)


@step
def tridiagonalise(form: Array) -> None:
    """Turn a matrix from `add_gram`, with entries of at most 1, into its form.

    Rows are eliminated from the last up. A step's update, `v w' + w v'`, waits for the next pass.
    """
    side = len(form) - SPARE_ROWS
    work = new_rows(3, side)
    v, w, product = work[0], work[1], work[2]
    for i in range(side - 1, 0, -1):
        u, vi, wi, squares = form[i], v[i], w[i], zeros()
        form[DIAGONAL, i], v[i], w[i] = u[i] - 2 * vi * wi, 0.0, 0.0
        for j in range(0, i + 1, LANES):
            entries = leading(load(u, j) - vi * load(w, j) - wi * load(v, j), i - j)
            store(u, j, entries)
            squares = squares + entries * entries
        form[BAND, i - 1], tau = _make_reflection(u, i - 1, total(squares))
        _update_and_multiply(form, i, v, w, u, product)
        form[TAUS, i], along = tau, tau * inner(product, u, i) / 2
        for j in range(0, i, LANES):
            store(v, j, load(u, j))
            store(w, j, leading(tau * (load(product, j) - along * load(u, j)), i - j))
    form[DIAGONAL, 0] = form[0, 0] - 2 * v[0] * w[0]


@leaf
def reflect(form: Array, columns: Array, count: int, back: np.bool_) -> None:
    """Multiply `count` columns by `Q`, or `Q'` if `back`. `Q` maps the eigenvectors of `T`.

    They need a spare row. One pass finishes a reflection and finds the products for the next.
    A literal `back` would compile a copy for each value.
    """
    side = len(form) - SPARE_ROWS
    for start in range(0, count, LANES):
        earlier, along = form[side], zeros()
        for turn in range(1, side + 1):
            i = side - turn if back and turn < side else turn
            u, even, odd = form[i], zeros(), zeros()
            for j in range((min(i + int(back), side) + 1) // 2):
                a = load(columns[2 * j], start) - earlier[2 * j] * along
                b = load(columns[2 * j + 1], start) - earlier[2 * j + 1] * along
                store(columns[2 * j], start, a)
                store(columns[2 * j + 1], start, b)
                even, odd = even + u[2 * j] * a, odd + u[2 * j + 1] * b
            earlier, along = u, form[TAUS, i] * (even + odd)
