"""Items as 64-bit keys, which stand for their ids in arrays."""

import numpy as np
from pyspark.sql import Column
from pyspark.sql import functions as F


def item_key() -> Column:
    """Return the key of `item_id`, the same whatever the id's type."""
    return F.xxhash64(F.col("item_id").cast("string"))


def find_keys(wanted: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each of `wanted` stands in the sorted `keys`, and which are really there."""
    order = np.argsort(wanted)  # sorted look-ups stay in cache on a large catalogue
    positions = np.empty(len(wanted), np.int64)
    positions[order] = np.searchsorted(keys, wanted[order]).clip(max=len(keys) - 1)
    return positions, np.flatnonzero(keys[positions] == wanted)


def values_at(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the row of `values` for each of `wanted`, or zeros if it is not among `keys`."""
    positions, found = find_keys(wanted, keys)
    rows = np.zeros((len(wanted), *values.shape[1:]), values.dtype)
    rows[found] = values[positions[found]]
    return rows
