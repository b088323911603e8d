"""Blocks of rows, and the few things a fit may do with them, in memory or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

T = TypeVar("T")

# Large enough to share each cut among many rows, small enough for the processor's cache.
BLOCK_ROWS = 2**17


class Block(NamedTuple):
    """Raw inputs (rows, columns), with NaN for null and a code for text, and labels (rows,)."""

    inputs: np.ndarray
    labels: np.ndarray


class Rows(Protocol):
    """A collection of blocks. Functions take `shared` as their first argument."""

    def map(self, function: Callable[[Any, Any], Any], shared: Any, keep: bool) -> "Rows":
        """Transform each block, lazily. `keep` says that the result will be read many times."""

    def reduce(
        self, function: Callable[[Any, Iterable[Any]], T], shared: Any, merge: Callable[[T, T], T]
    ) -> T:
        """Summarise each share of the blocks where it lies, and merge the summaries."""

    def together(self, function: Callable[[Any, Iterable[Any]], T], shared: Any) -> T:
        """Call `function` once, in one process, on all the blocks."""


class LocalRows:
    """`Rows` in this process."""

    def __init__(self, blocks: Iterable[Any]) -> None:
        self._blocks = iter(blocks)

    @classmethod
    def of(cls, inputs: np.ndarray, labels: np.ndarray) -> "LocalRows":
        """Split a table into blocks."""
        return cls(Block(inputs[part], labels[part]) for part in block_slices(len(inputs)))

    def __iter__(self) -> Iterator[Any]:
        self._blocks, blocks = tee(self._blocks)
        return blocks

    def map(self, function: Callable[[Any, Any], Any], shared: Any, keep: bool) -> "LocalRows":
        return LocalRows(function(shared, block) for block in self)

    def reduce(
        self, function: Callable[[Any, Iterable[Any]], T], shared: Any, merge: Callable[[T, T], T]
    ) -> T:
        return function(shared, self)

    def together(self, function: Callable[[Any, Iterable[Any]], T], shared: Any) -> T:
        return function(shared, self)


def block_slices(rows: int) -> Iterator[slice]:
    """Yield slices of equal length, at most `BLOCK_ROWS`, that cover `rows` rows."""
    blocks = -(-rows // BLOCK_ROWS)
    for block in range(blocks):
        yield slice(rows * block // blocks, rows * (block + 1) // blocks)


def distinct(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys. Sorting is much faster here than `np.unique`'s hashing."""
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]]] if len(keys) else keys
