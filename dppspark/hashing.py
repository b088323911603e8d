"""Randomness as a pure function of 64-bit keys (SplitMix64; Steele, Lea and Flood 2014)."""

import numpy as np

from dppspark.compiled import leaf

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@leaf
def scramble(key: np.uint64) -> np.uint64:
    """Map a key to one that looks unrelated, one to one."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@leaf
def child_key(key: np.uint64, number: int) -> np.uint64:
    """Return the key of the `number`-th independent stream below `key`."""
    return scramble(scramble(key) + GOLDEN * np.uint64(number + 1))


@leaf
def unit_interval(key: np.uint64) -> float:
    """Turn a scrambled key into a number uniform on the open interval (0, 1)."""
    return (np.float64(key >> np.uint64(12)) + 0.5) * 2.0**-52
