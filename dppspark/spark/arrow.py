"""Between DataFrames, Arrow columns and NumPy arrays, without making Python objects of values."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dppspark.arrays import Array, plain
from dppspark.errors import InputError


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


def dense_rows(column: pa.Array, width: int) -> Array:
    """Stack lists of one length as float32 rows, with zeros for a null list."""
    if not column.null_count:
        return floats(column.flatten(), np.float32).reshape(len(column), width)
    present = column.is_valid().to_numpy(zero_copy_only=False)
    rows = np.zeros((len(column), width), np.float32)
    values = column.flatten().to_numpy(zero_copy_only=False)
    rows[present] = values.reshape(present.sum(), width)
    return rows


def sparse_rows(column: pa.Array, ids: pa.Array | None = None) -> sparse.csr_array:
    """Read items' structs of `indices` and `values`. Null indices mean a dense vector."""
    indices, values = (pc.struct_field(column, name) for name in ("indices", "values"))
    counts, listed = lengths(values), indices.is_valid().to_numpy(zero_copy_only=False)
    given = indices.flatten().fill_null(-1).to_numpy()
    wrong = listed & (lengths(indices) != counts)
    wrong[np.repeat(np.arange(len(column)), lengths(indices))[given < 0]] = True
    if wrong.any():
        item = "a sparse vector" if ids is None else f"item {ids[int(wrong.argmax())].as_py()!r}"
        raise InputError(f"items: {item} needs one index, from 0, for each of its values.")
    offsets = np.concatenate([[0], np.cumsum(counts)])
    columns = np.arange(offsets[-1]) - np.repeat(offsets[:-1], counts)  # right for dense rows
    columns[np.repeat(listed, counts)] = given
    entries = floats(values.flatten(), np.float32)
    return sparse.csr_array((entries, columns, offsets), (len(column), 2**31))


def take_rows(table: pa.Table, rows: Array) -> pa.Table:
    """Return some rows of a table, without first joining its chunks as Arrow's `take` does."""
    order, parts, start = np.argsort(rows), [], 0
    ascending = rows[order]
    for batch in table.to_batches():
        first, last = np.searchsorted(ascending, [start, start + len(batch)])
        parts.append(batch.take(ascending[first:last] - start))
        start += len(batch)
    return pa.Table.from_batches(parts, table.schema).take(np.argsort(order))


def run_starts(values: Array) -> Array:
    """Return where each run of equal values begins."""
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def runs(batch: pa.RecordBatch, labels: Array) -> Iterator[pa.RecordBatch]:
    """Cut a batch wherever its rows' labels change."""
    return (batch[start:end] for start, end in pairwise([*run_starts(labels).tolist(), len(batch)]))


def serialised(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Turn each batch into one row, whose `stream` is its bytes."""
    for batch in batches:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield pa.record_batch([pa.array([sink.getvalue().to_pybytes()])], names=["stream"])
