"""Keeping the best of many scored items (compiled).

A positive score and its item are packed into one integer, a rank, that sorts as the score does.
A tie goes to the lower item. The loops over ranks have no branch that depends on them.
"""

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import leaf

_LAST_ITEM = 2**31 - 1


@leaf
def rank_of(score: float, item: int) -> int:
    """Pack a positive score with its item."""
    return np.int64(np.float32(score).view(np.int32)) << 32 | _LAST_ITEM - np.int64(item)  # type: ignore[return-value]


@leaf
def item_of(rank: int) -> int:
    return _LAST_ITEM - (rank & _LAST_ITEM)


@leaf
def score_of(rank: int) -> float:
    return np.int32(rank >> 32).view(np.float32)  # type: ignore[return-value]


@leaf
def take_best_sums(sums: Array, items: Array, ranks: Array, best: Array) -> int:
    """Do as `select_best` for the positive `sums` of `items`, which may repeat, and clear them.

    `ranks` is a buffer, longer than `best`. Whenever it is full, it is cut to its best, and their
    lowest is the bar for the rest. So few of a long list are ever stored.
    """
    found, bar = np.uint64(0), rank_of(0, 0)
    for item in items:
        rank, sums[item] = rank_of(sums[item], item), 0
        ranks[found], found = rank, found + np.uint64(rank > bar)
        if found == np.uint64(len(ranks)):
            found, bar = np.uint64(select_best(ranks, best)), best[-1]
    return select_best(ranks[:found], best)


@leaf
def select_best(ranks: Array, best: Array) -> int:
    """Write the highest of some distinct `ranks` into `best`, in order. Return how many there are.

    Quickselect brings them to the front of `ranks`. Each then goes to the place that is the number
    of higher ones, which vectorises.
    """
    count, low, high = min(len(best), len(ranks)), 0, len(ranks)
    while low < count < high:
        part, higher = ranks[low:high], np.uint64(0)
        pivot = (part[0] >> 1) + (part[len(part) - 1] >> 1)
        for place in range(len(part)):
            rank, part[place] = part[place], part[higher]
            part[higher], higher = rank, higher + np.uint64(rank > pivot)
        split = low + int(np.int64(higher))
        low, high = (split, high) if split <= count else (low, split)
    for place in range(count):
        above = 0
        for other in range(count):
            above += ranks[other] > ranks[place]
        best[above] = ranks[place]
    return count


@leaf
def keep_best(scores: Array, items: Array, score: float, item: int) -> None:
    """Put an item in the place of the lowest of a min-heap, whose score it must beat."""
    slot = 0
    while 2 * slot + 1 < len(scores):
        child = 2 * slot + 1
        if child + 1 < len(scores) and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[slot], items[slot] = scores[child], items[child]
        slot = child
    scores[slot], items[slot] = score, item
