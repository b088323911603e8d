"""Sets of cell keys, which may not outgrow `max_cells`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from dppspark.errors import InputError
from dppspark.mondrian.trees.process import Leaves, MondrianProcess

# A limit of up to this many cells is reached so soon that it needs no probe.
_QUICK_CELLS = 500_000
_PROBE_TREES, _PROBE_MARGIN = 3, 1.25


class TooManyCells(InputError):
    """The rows occupy more cells than `max_cells`."""


def _too_many_cells(limit: int) -> TooManyCells:
    """Return the error for rows that occupy more than `limit` cells."""
    return TooManyCells(
        f"The rows occupy more than max_cells = {limit:,} Mondrian cells. Shorten the lifetime, "
        "scale the inputs or use fewer trees; or raise max_cells, at about 100 bytes a cell."
    )


def _check_cells(cells: int, limit: int) -> None:
    """Refuse more than `limit` cells."""
    if cells > limit:
        raise _too_many_cells(limit)


def within_limit(trees: Iterable[Leaves], limit: int) -> Iterator[Leaves]:
    """Pass trees on, and stop as soon as they have too many cells between them."""
    cells = 0
    for leaves in trees:
        cells += len(leaves.keys)
        _check_cells(cells, limit)
        yield leaves


def probe(
    process: MondrianProcess, limit: int, grow: Callable[[MondrianProcess, int], object]
) -> None:
    """Refuse early if the first few trees take well over their share of `limit` cells.

    `grow` is given those trees and their share, and raises `TooManyCells` if they pass it.
    """
    if limit > _QUICK_CELLS and process.n_trees > 2 * _PROBE_TREES:
        share = int(_PROBE_MARGIN * limit * _PROBE_TREES / process.n_trees)
        try:
            grow(replace(process, n_trees=_PROBE_TREES), share)
        except TooManyCells:
            raise _too_many_cells(limit) from None


def union(parts: Iterable[np.ndarray], limit: int) -> np.ndarray:
    """Return the sorted distinct keys among `parts`, and stop as soon as there are too many."""
    keys, waiting = np.empty(0, np.uint64), []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) > len(keys):
            keys, waiting = distinct(np.concatenate([keys, *waiting])), []
            _check_cells(len(keys), limit)
    keys = distinct(np.concatenate([keys, *waiting])) if waiting else keys
    _check_cells(len(keys), limit)
    return keys


def distinct(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys. Sorting is much faster here than `np.unique`'s hashing."""
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]]] if len(keys) else keys
