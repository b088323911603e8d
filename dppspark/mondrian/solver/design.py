"""The design matrix C, with a one for each row in each tree, and its products."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from dppspark.compiled import compiled

# Trees that share one pass over the rows. Their writes overlap in time, and stay in the cache.
_TREES_AT_ONCE = 4


@dataclass(frozen=True)
class Design:
    """The cell of each row in each tree.

    Attributes:
        cells: (trees, rows) Cell numbers, counted within each tree.
        starts: (trees + 1,) The column of each tree's first cell.
    """

    cells: np.ndarray
    starts: np.ndarray

    @classmethod
    def empty(cls, starts: np.ndarray, rows: int) -> Design:
        """Return a design to be filled in, of the narrowest type that holds its cell numbers."""
        kind = np.uint16 if np.diff(starts).max() < 2**16 else np.uint32
        return cls(np.empty((len(starts) - 1, rows), kind), starts.astype(np.uint64))

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Return C v: for each row, the sum of its cells' values."""
        totals = np.zeros(self.cells.shape[1])
        _gather(self.cells, self.starts, values, totals)
        return totals

    def scatter(self, amounts: np.ndarray, totals: np.ndarray | None = None) -> np.ndarray:
        """Return C' a, for each cell the sum of its rows' amounts, added to `totals` if given."""
        totals = np.zeros(self.starts[-1]) if totals is None else totals
        _scatter(self.cells, self.starts, amounts, totals)
        return totals

    def gram_product(self, values: np.ndarray) -> np.ndarray:
        """Return C'C v."""
        return self.scatter(self.gather(values))


def equal_rows(columns: np.ndarray, value: float, width: int) -> csr_array:
    """Return the sparse matrix that has `value` in each row's `columns` (rows, entries)."""
    rows, entries = columns.shape
    offsets = np.arange(rows + 1, dtype=np.int32 if columns.size < 2**31 else np.int64) * entries
    return csr_array((np.full(columns.size, value), columns.ravel(), offsets), (rows, width))


@compiled
def _gather(cells: np.ndarray, starts: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    trees, rows = cells.shape
    grouped = trees - trees % _TREES_AT_ONCE
    for first in range(0, grouped, _TREES_AT_ONCE):
        a, b, c, d = starts[first], starts[first + 1], starts[first + 2], starts[first + 3]
        for row in range(rows):
            totals[row] += (
                values[a + cells[first, row]]
                + values[b + cells[first + 1, row]]
                + values[c + cells[first + 2, row]]
                + values[d + cells[first + 3, row]]
            )
    for tree in range(grouped, trees):
        for row in range(rows):
            totals[row] += values[starts[tree] + cells[tree, row]]


@compiled
def _scatter(
    cells: np.ndarray, starts: np.ndarray, amounts: np.ndarray, totals: np.ndarray
) -> None:
    trees, rows = cells.shape
    grouped = trees - trees % _TREES_AT_ONCE
    for first in range(0, grouped, _TREES_AT_ONCE):
        a, b, c, d = starts[first], starts[first + 1], starts[first + 2], starts[first + 3]
        for row in range(rows):
            amount = amounts[row]
            totals[a + cells[first, row]] += amount
            totals[b + cells[first + 1, row]] += amount
            totals[c + cells[first + 2, row]] += amount
            totals[d + cells[first + 3, row]] += amount
    for tree in range(grouped, trees):
        for row in range(rows):
            totals[starts[tree] + cells[tree, row]] += amounts[row]
