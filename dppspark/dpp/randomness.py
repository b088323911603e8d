"""Random draws from keys. The same key gives the same draws, in any process."""

from numbers import Integral

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf
from dppspark.errors import InputError
from dppspark.hashing import GOLDEN, child_key, scramble, unit_interval

Seed = int | np.random.Generator | None

# Each use of a key has a stream of its own, so that no decision tells on another.
COMPONENT, REJECTION, SPAN, EIGENVECTORS = range(4)
COLUMNS, EXPLORATION = 2**19, 2**20  # past the eigenvectors', which take one for each component


def _bits(seed: Seed) -> int:
    """Return a seed's key as a signed number. A generator moves on; None is a fresh seed."""
    if type(seed) is not int:
        if seed is None or isinstance(seed, np.random.Generator):
            seed = np.random.default_rng(seed).integers(2**64, size=1, dtype=np.uint64).item()
        elif not isinstance(seed, Integral):
            raise InputError(f"seed must be a whole number or a NumPy Generator, not {seed!r}.")
    return (int(seed) + 2**63) % 2**64 - 2**63


def root_key(seed: Seed) -> Array:
    """Return a seed as an array of one key."""
    return np.array([_bits(seed) % 2**64], np.uint64)


def draw_keys(seed: Seed, draws: int) -> Array:
    """Return the keys of `draws` independent draws."""
    return _children(_bits(seed), draws)


@compiled
def _children(root: int, count: int) -> Array:
    keys = np.empty(1, np.uint64)
    keys[0] = root
    return spawn(keys, count)


@compiled
def spawn(keys: Array, count: int) -> Array:
    """Return `count` independent keys for each key, end to end."""
    children = np.empty(len(keys) * count, np.uint64)
    for parent in range(len(keys)):
        for child in range(count):
            children[parent * count + child] = child_key(keys[parent], child)
    return children


@leaf
def uniform(state: Array) -> float:
    """Advance a stream, held as an array of one key, and return a number in (0, 1)."""
    state[0] += GOLDEN
    return unit_interval(scramble(state[0]))


@leaf
def _sum(weights: Array) -> float:
    total = 0.0
    for index in range(len(weights)):
        total += weights[index]
    return total


@leaf
def categorical(weights: Array, state: Array) -> int:
    """Draw an index in proportion to `weights`; -1 if they are all 0."""
    left, start = _sum(weights) * uniform(state), 0
    for _ in range(len(weights) // 32):  # a block's sum vectorises, and a running one does not
        block = _sum(weights[start : start + 32])
        if block >= left:
            break
        left, start = left - block, start + 32
    for index in range(start, len(weights) if left > 0 else 0):
        left -= weights[index]
        if left <= 0:
            return index
    last = len(weights) - 1
    while last >= 0 and not weights[last] > 0:  # rounding left something over
        last -= 1
    return last


@compiled
def multinomial(weights: Array, trials: int, keys: Array) -> Array:
    """Draw `Mult(weights, trials)` for each key. `weights` has one row, or one for each key."""
    counts = np.zeros((len(keys), weights.shape[1]), np.int64)
    state = np.empty(1, np.uint64)
    for draw in range(len(keys)):
        state[0] = child_key(keys[draw], COMPONENT)
        for _ in range(trials):
            counts[draw, categorical(weights[draw % len(weights)], state)] += 1
    return counts
