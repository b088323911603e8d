"""The passes that grow trees on all the rows, to find the cells that they occupy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dppspark.mondrian.model import FeatureMap
from dppspark.mondrian.rows import RowBlock, Rows
from dppspark.mondrian.selection.plan import FitPlan
from dppspark.mondrian.trees.key_sets import probe, union, within_limit
from dppspark.mondrian.trees.process import Leaves


class GrownBlock(NamedTuple):
    """A block of rows, whose cells have keys and are not yet numbered."""

    trees: list[Leaves]
    labels: np.ndarray


def probe_rows(rows: Rows, n_rows: int, plan: FitPlan, max_cells: int) -> None:
    """If `n_rows` rows could fill more than `max_cells`, try a few trees on them first."""
    if plan.most_cells(n_rows) > max_cells:
        probe(
            plan.process,
            max_cells,
            lambda few, share: find_cells(rows, replace(plan, process=few), share),
        )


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
