"""The passes that grow trees on all the rows, to find the cells that they occupy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dppspark.mondrian.model import FeatureMap
from dppspark.mondrian.rows import RowBlock, Rows
from dppspark.mondrian.selection.plan import FitPlan
from dppspark.mondrian.trees.key_sets import TooManyCells, too_many_cells, union, within_limit
from dppspark.mondrian.trees.process import Leaves

_QUICK_CELLS, _PROBE_TREES, _PROBE_MARGIN = 500_000, 3, 1.25


class GrownBlock(NamedTuple):
    """A block of rows, whose cells have keys and are not yet numbered."""

    trees: list[Leaves]
    labels: np.ndarray


def probe(rows: Rows, n_rows: int, plan: FitPlan, max_cells: int) -> None:
    """Refuse early if the first few trees take well over their share of `max_cells`.

    This is skipped if the limit is out of reach, or if a whole pass would find that as quickly.
    """
    at_risk = plan.most_cells(n_rows) > max_cells > _QUICK_CELLS
    if not at_risk or plan.process.n_trees <= 2 * _PROBE_TREES:
        return
    share = int(_PROBE_MARGIN * max_cells * _PROBE_TREES / plan.process.n_trees)
    try:
        find_cells(rows, replace(plan, process=replace(plan.process, n_trees=_PROBE_TREES)), share)
    except TooManyCells:
        raise too_many_cells(max_cells) from None


def find_cells(rows: Rows, plan: FitPlan, max_cells: int) -> FeatureMap:
    """Number the occupied cells, holding only one tree's rows at a time."""
    keys = rows.reduce(_grow_keys, (plan, max_cells), partial(_merge_keys, max_cells))
    return plan.feature_map(keys)


def grow_rows(rows: Rows, plan: FitPlan, max_cells: int) -> tuple[FeatureMap, Rows]:
    """Number the occupied cells, and return the rows as `GrownBlock` blocks too."""
    grown = rows.flat_map(_grow_block, (plan, max_cells), keep=False)
    keys = grown.reduce(_occupied_keys, max_cells, partial(_merge_keys, max_cells))
    return plan.feature_map(keys), grown


def _grow_block(shared: tuple[FitPlan, int], block: RowBlock) -> Iterator[GrownBlock]:
    plan, max_cells = shared
    for part, points in plan.encoding.in_blocks(block.inputs):
        trees = list(within_limit(plan.process.grow(points), max_cells))
        yield GrownBlock(trees, block.labels[part])


def _occupied_keys(max_cells: int, blocks: Iterable[GrownBlock]) -> np.ndarray:
    return union((_keys(block.trees, max_cells) for block in blocks), max_cells)


def _grow_keys(shared: tuple[FitPlan, int], blocks: Iterable[RowBlock]) -> np.ndarray:
    plan, max_cells = shared
    parts = (points for block in blocks for _, points in plan.encoding.in_blocks(block.inputs))
    return union((_keys(plan.process.grow(points), max_cells) for points in parts), max_cells)


def _keys(trees: Iterable[Leaves], max_cells: int) -> np.ndarray:
    return np.concatenate([leaves.keys for leaves in within_limit(trees, max_cells)])


def _merge_keys(max_cells: int, *parts: np.ndarray) -> np.ndarray:
    return union(parts, max_cells)
