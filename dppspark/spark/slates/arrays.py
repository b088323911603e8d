"""Arrow columns as the flat NumPy arrays that compiled code takes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dppspark.dpp.arrays import Array, plain


def whole_column(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column in one piece."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def lengths(lists: pa.Array) -> Array:
    """Return the length of each list; 0 for a null one."""
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def floats(values: pa.Array, dtype: type) -> Array:
    """Return numbers as a plain array, with NaN for null."""
    return plain(values.to_numpy(zero_copy_only=False), dtype)


def as_lists(counts: Array, values: pa.Array) -> pa.Array:
    """Cut `values` into lists of the given lengths."""
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values)
