"""The first pass over a table, and a sample that depends on neither row order nor partitioning.

The sample is the distinct rows with the smallest hashes, each with its copies.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from dppspark.compiled import compiled
from dppspark.errors import InputError
from dppspark.hashing import child_key, scramble
from dppspark.mondrian.rows import RowBlock
from dppspark.mondrian.trees.key_sets import distinct

# With a smaller share of distinct rows, copies are real observations, and not a double load.
_DISCRETE_SHARE = 0.25
# One process holds the sample, so a wide table gives fewer rows.
_MAX_SAMPLE_VALUES = 10_000_000


class SampleSpec(NamedTuple):
    """The number of distinct rows to sample, and the seed of their hashes."""

    size: int
    seed: int


@dataclass(frozen=True)
class Survey:
    """The size and range of a table, and the hashes of its sample.

    Attributes:
        extremes: (2, columns + 1) The least and greatest of each input, then of the label.
    """

    rows: int
    label_sum: float
    extremes: np.ndarray
    hashes: np.ndarray
    spec: SampleSpec

    @property
    def columns(self) -> int:
        """The number of inputs."""
        return self.extremes.shape[1] - 1

    @property
    def label_mean(self) -> float:
        """The intercept of a regression."""
        return float(self.label_sum / self.rows)

    def merge(self, other: Survey) -> Survey:
        """Return the survey of both tables."""
        if self.columns != other.columns:
            raise uneven_rows(self.columns, other.columns)
        return Survey(
            self.rows + other.rows,
            self.label_sum + other.label_sum,
            _extremes(np.vstack([self.extremes, other.extremes])),
            distinct(np.r_[self.hashes, other.hashes])[: self.spec.size],
            self.spec,
        )


def uneven_rows(width: int, other: int) -> InputError:
    """Return the error for rows of two lengths."""
    low, high = sorted([width, other])
    return InputError(
        f"Some rows have {low} inputs and others {high}. Make the vectors one length."
    )


def survey_blocks(spec: SampleSpec, blocks: Iterable[RowBlock]) -> Survey:
    """Survey one or more blocks."""
    return reduce(Survey.merge, (_survey_block(spec, block) for block in blocks))


def _survey_block(spec: SampleSpec, block: RowBlock) -> Survey:
    spec = spec._replace(size=min(spec.size, _MAX_SAMPLE_VALUES // block.inputs.shape[1]))
    extremes = np.c_[_extremes(block.inputs), _extremes(block.labels)]
    hashes = distinct(hash_block(block, spec.seed))[: spec.size]
    with np.errstate(over="ignore", invalid="ignore"):
        return Survey(len(block.labels), block.labels.sum(), extremes, hashes, spec)


def _extremes(values: np.ndarray) -> np.ndarray:
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])


class SampledRows(NamedTuple):
    """Distinct sampled rows, with their hashes and numbers of copies."""

    inputs: np.ndarray
    labels: np.ndarray
    hashes: np.ndarray
    copies: np.ndarray


def sample_block(survey: Survey, block: RowBlock) -> Iterator[SampledRows]:
    """Yield the rows of `block` that are in the sample."""
    hashes = hash_block(block, survey.spec.seed)
    chosen = np.flatnonzero(hashes <= survey.hashes[-1])
    yield _merge_copies(
        SampledRows(
            block.inputs[chosen], block.labels[chosen], hashes[chosen], np.ones(len(chosen))
        )
    )


def join_sample(spec: SampleSpec, parts: Iterable[SampledRows]) -> RowBlock:
    """Return the sample in an order that is random, yet set by the rows' values and the seed.

    Copies would leak labels from training to validation, so they are dropped, unless the table is
    so discrete that how often a row occurs is the very thing to learn.
    """
    whole = _merge_copies(SampledRows(*map(np.concatenate, zip(*parts, strict=True))))
    if len(whole.copies) >= _DISCRETE_SHARE * whole.copies.sum():
        return RowBlock(whole.inputs, whole.labels)
    random = np.random.default_rng(spec.seed % 2**64)
    # Each row is kept at least once, so that one very common row cannot crowd out the others.
    copies = np.ceil(whole.copies * min(1, spec.size / whole.copies.sum())).astype(np.int64)
    order = random.permutation(np.repeat(np.arange(len(copies)), copies))[: spec.size]
    return RowBlock(whole.inputs[order], whole.labels[order])


def _merge_copies(part: SampledRows) -> SampledRows:
    hashes, first, group = np.unique(part.hashes, return_index=True, return_inverse=True)
    return SampledRows(
        part.inputs[first], part.labels[first], hashes, np.bincount(group, part.copies)
    )


def hash_block(block: RowBlock, seed: int) -> np.ndarray:
    """Return a hash of each row's values."""
    values = np.column_stack(block) + 0.0  # -0.0 becomes 0.0
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns
    return _hash_rows(np.ascontiguousarray(values).view(np.uint64), np.uint64(seed % 2**64))


@compiled
def _hash_rows(words: np.ndarray, seed: np.uint64) -> np.ndarray:
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        key = child_key(seed, -2)
        for column in range(words.shape[1]):
            key = scramble(key ^ words[row, column])
        hashes[row] = key
    return hashes
