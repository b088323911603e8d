"""Blocks of rows, and the operations that a fit runs on them, in memory or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any, NamedTuple, Protocol

import numpy as np

Expand = Callable[[Any, Any], Iterable[Any]]

# Large enough to share each cut among many rows, small enough for the processor's cache.
BLOCK_ROWS = 2**17
# A block's points are held a few times over, and one column of text can make 34 axes.
_BLOCK_VALUES = 2**22


class RowBlock(NamedTuple):
    """Raw inputs (rows, columns), with NaN for null and a code for text, and labels (rows,)."""

    inputs: np.ndarray
    labels: np.ndarray


class Rows(Protocol):
    """A collection of blocks. Functions take `shared` as their first argument."""

    def flat_map(self, function: Expand, shared: Any, keep: bool) -> Rows:
        """Turn each block into others. `keep` says that they will be read many times."""

    def reduce[T](
        self, function: Callable[[Any, Iterable[Any]], T], shared: Any, merge: Callable[[T, T], T]
    ) -> T:
        """Summarise each partition's blocks on its own worker, and merge the summaries."""

    def together[T](self, function: Callable[[Any, Iterable[Any]], T], shared: Any) -> T:
        """Call `function` once, in one process, on all the blocks."""


class LocalRows:
    """`Rows` in this process."""

    def __init__(self, blocks: Iterable[Any]) -> None:
        self._blocks = iter(blocks)

    @classmethod
    def of(cls, inputs: np.ndarray, labels: np.ndarray) -> LocalRows:
        """Hold a table as blocks."""
        return cls(split_table(inputs, labels))

    def __iter__(self) -> Iterator[Any]:
        self._blocks, blocks = tee(self._blocks)
        return blocks

    def flat_map(self, function: Expand, shared: Any, keep: bool) -> LocalRows:
        return LocalRows(part for block in self for part in function(shared, block))

    def reduce[T](
        self, function: Callable[[Any, Iterable[Any]], T], shared: Any, merge: Callable[[T, T], T]
    ) -> T:
        return function(shared, self)

    def together[T](self, function: Callable[[Any, Iterable[Any]], T], shared: Any) -> T:
        return function(shared, self)


def split_table(inputs: np.ndarray, labels: np.ndarray) -> Iterator[RowBlock]:
    """Yield a table's rows as blocks."""
    return (RowBlock(inputs[part], labels[part]) for part in block_slices(*inputs.shape))


def join_blocks(blocks: Iterable[RowBlock]) -> Iterator[RowBlock]:
    """Yield the same rows, with small blocks joined into larger ones."""
    waiting: list[RowBlock] = []
    rows = 0
    for block in blocks:
        rows += len(block.labels)
        if waiting and rows > _most_rows(block.inputs.shape[1]):
            yield concatenate(waiting)
            waiting, rows = [], len(block.labels)
        waiting.append(block)
    if waiting:
        yield concatenate(waiting)


def concatenate(blocks: Iterable[RowBlock]) -> RowBlock:
    return RowBlock(*map(np.concatenate, zip(*blocks, strict=True)))


def _most_rows(width: int) -> int:
    return min(BLOCK_ROWS, _BLOCK_VALUES // max(width, 1))


def block_slices(rows: int, width: int) -> Iterator[slice]:
    """Yield equal slices, each small enough for a block, that cover `rows` of `width` values."""
    blocks = -(-rows // _most_rows(width))
    for block in range(blocks):
        yield slice(rows * block // blocks, rows * (block + 1) // blocks)
