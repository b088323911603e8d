"""A kernel whose entries are computed on demand, and its Cholesky factor, grown lazily (compiled).

`L[i, j] = q[i] * q[j] * cos(f[i], f[j]) * (u[i] . u[j])`, where `f` are rows of a shared catalogue
and the unit vectors `u` say how a kernel mixture's components share each item.
"""

from typing import Any, NamedTuple

import numpy as np

from dppspark.arrays import Array, plain
from dppspark.compiled import compiled, leaf, step
from dppspark.dpp.prefetch import prefetch

# An item has no direction of its own left once this share of its squared length remains.
EXHAUSTED = 1e-9

NO_DENSE = np.empty((0, 0), np.float32)
_NO_SPARSE = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)


class Features(NamedTuple):
    """Item features: a dense matrix or, if that is empty, CSR rows with ascending columns."""

    dense: Array
    offsets: Array
    columns: Array
    values: Array
    inverse_norms: Array  # 0 for an all-zero row; NaN for a row that is not finite

    @classmethod
    def from_dense(cls, dense: Array, used: Array | None = None) -> Features:
        """Wrap a plain float matrix. If `used` is given, only those rows may be selected from."""
        norms = np.zeros(len(dense))
        _measure_rows(dense, np.arange(len(dense), dtype=np.int32) if used is None else used, norms)
        return cls(dense, *_NO_SPARSE, norms)

    @classmethod
    def from_csr(cls, matrix: Any) -> Features:
        """Wrap a SciPy CSR matrix, after sorting its columns and summing repeats in place."""
        matrix.sum_duplicates()
        offsets, columns = plain(matrix.indptr, np.int64), plain(matrix.indices, np.int32)
        values = plain(matrix.data, np.float32)
        rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        norms = np.sqrt(np.bincount(rows, values.astype(np.float64) ** 2, len(offsets) - 1))
        inverse = np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0)
        return cls(NO_DENSE, offsets, columns, values, np.where(norms < np.inf, inverse, np.nan))

    @property
    def is_sparse(self) -> bool:
        return len(self.offsets) > 0


class Kernel(NamedTuple):
    features: Features
    rows: Array  # (n,) each item's row of the features
    gains: Array  # (n,) log q^2; -inf for an item that may not be picked
    shares: Array  # (n, m) u, in the first `mixed` columns
    mixed: int  # how many components are mixed; 0 for a single one
    noises: Array  # the last `len(noises)` items are conditioned on, each with its noise


class Span(NamedTuple):
    """The items conditioned on so far, and how much of every other item lies outside their span.

    The arrays may be longer than one kernel needs, so that they serve many in turn.
    """

    members: Array  # (size,) the items, in order
    inverse_pivots: Array  # (size,)
    factor: Array  # (n, size) each item's coordinates in the span
    residuals: Array  # (n,) squared length outside the first `known` members
    known: Array  # (n,) how many members each item has been measured against; -1: untouched


@leaf
def dot(left: Array, i: int, right: Array, j: int, length: int) -> float:
    """Return the inner product of the first `length` entries of two rows, in double precision."""
    total = 0.0
    for column in range(length):
        total += np.float64(left[i, column]) * np.float64(right[j, column])
    return total


@compiled
def _measure_rows(dense: Array, rows: Array, inverse_norms: Array) -> None:
    for row in rows:
        if inverse_norms[row] == 0:
            square = dot(dense, row, dense, row, dense.shape[1])
            if square != 0:
                inverse_norms[row] = 1 / np.sqrt(square) if square < np.inf else np.nan


@leaf
def fetch_row(features: Features, row: int) -> None:
    """Start loading the start of a row that will soon be compared."""
    width = features.dense.shape[1]
    prefetch(features.inverse_norms, row)
    for column in range(0, min(width, 64) + 1, 16):
        prefetch(features.dense, row * width + column)


@leaf
def cosine(features: Features, a: int, b: int) -> float:
    """Return the cosine of two rows of the catalogue; 0 if either is all zero."""
    total = 0.0
    if len(features.offsets) == 0:
        total = dot(features.dense, a, features.dense, b, features.dense.shape[1])
    else:
        i, j = features.offsets[a], features.offsets[b]
        while i < features.offsets[a + 1] and j < features.offsets[b + 1]:
            left, right = features.columns[i], features.columns[j]
            total += (left == right) * np.float64(features.values[i]) * features.values[j]
            i, j = i + (left <= right), j + (right <= left)
    return total * features.inverse_norms[a] * features.inverse_norms[b]


@step
def new_span(count: int, size: int) -> Span:
    """Return room for a span of `size` members over `count` items; see `start_span`."""
    members, factor = np.empty(size, np.int64), np.empty((count, size))
    return Span(members, np.empty(size), factor, np.empty(count), np.empty(count, np.int64))


@leaf
def residual(kernel: Kernel, span: Span, item: int, size: int) -> float:
    """Return the share of an item's squared length outside the span's first `size` members."""
    row = kernel.rows[item]
    if span.known[item] < 0:
        span.known[item], span.residuals[item] = 0, kernel.features.inverse_norms[row] > 0
    for slot in range(span.known[item], size):
        member = span.members[slot]
        entry = cosine(kernel.features, row, kernel.rows[member])
        if kernel.mixed:
            entry *= dot(kernel.shares, item, kernel.shares, member, kernel.mixed)
        entry -= dot(span.factor, item, span.factor, member, slot)
        span.factor[item, slot] = coordinate = entry * span.inverse_pivots[slot]
        span.residuals[item] -= coordinate * coordinate
    span.known[item] = size
    return span.residuals[item]


@leaf
def absorb(span: Span, item: int, size: int, noise: float) -> None:
    """Make an item, whose residual is up to date, the span's next member.

    With `noise` > 0 it is only partly conditioned on: an exact copy keeps `noise / (1 + noise)`.
    """
    pivot = span.residuals[item] + noise
    span.members[size] = item
    span.inverse_pivots[size] = 1 / np.sqrt(pivot) if pivot > EXHAUSTED else 0.0


@leaf
def start_span(kernel: Kernel, span: Span) -> None:
    """Empty a span, then give it the items that the kernel is conditioned on."""
    for item in range(len(kernel.rows)):
        span.known[item] = -1
    first = len(kernel.rows) - len(kernel.noises)
    for slot in range(len(kernel.noises)):
        residual(kernel, span, first + slot, slot)
        absorb(span, first + slot, slot, kernel.noises[slot])


@step
def whole_kernel(features: Features, gains: Array) -> Kernel:
    """Return the kernel of one component over all the rows of `features`."""
    rows = np.empty(len(features.inverse_norms), np.int32)
    for row in range(len(rows)):
        rows[row] = row
    return Kernel(features, rows, gains, np.empty((0, 0)), len(gains[:0]), gains[:0])
