"""Merging a worker's events, which come user by user, into histories."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from dppspark.spark.arrow import as_lists, run_starts

_ROWS_AT_ONCE = 30_000
_MERGES = {"likes": np.add, "time": np.maximum, "mark": np.maximum}


def merge_events(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Turn rows of user_id, key, likes, time, mark and `user`, a hash of the id, into histories.

    Memory grows with one user's distinct items, and not with their events.
    """
    waiting: list[pa.RecordBatch] = []
    rows, enough = 0, _ROWS_AT_ONCE
    for batch in batches:
        waiting.append(batch)
        if (rows := rows + len(batch)) >= enough:
            pairs = _merged(waiting)
            last = run_starts(pairs["user"].to_numpy())[-1]  # this user may have more to come
            if last:
                yield _as_histories(pairs.slice(0, last))
            waiting, rows = [pairs.slice(last)], len(pairs) - last
            enough = max(_ROWS_AT_ONCE, 2 * rows)
    if rows:
        yield _as_histories(_merged(waiting))


def _merged(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Merge the rows of each user and item, leaving the users in their order."""
    rows = pa.Table.from_batches(batches).combine_chunks().to_batches()[0]
    users, keys = rows["user"].to_numpy(), rows["key"].to_numpy()
    numbers = np.cumsum(np.append(0, users[1:] != users[:-1]))
    ranks = np.unique(keys, return_inverse=True)[1]
    order = np.argsort(pairs := numbers * len(keys) + ranks)
    starts = run_starts(pairs[order])
    columns = [
        _MERGES[name].reduceat(column.to_numpy()[order], starts)
        if name in _MERGES
        else column.take(order[starts])
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    ]
    return pa.record_batch(columns, schema=rows.schema)


def _as_histories(pairs: pa.RecordBatch) -> pa.RecordBatch:
    starts = run_starts(pairs["user"].to_numpy())
    strength = pa.array(np.log2(pairs["likes"].to_numpy() + 1.0).astype(np.float32))
    entries = pa.StructArray.from_arrays(
        [pairs["key"], pairs["time"], strength, pairs["mark"]], ["key", "time", "strength", "mark"]
    )
    lists = as_lists(np.diff(starts, append=len(pairs)), entries)
    return pa.record_batch([pairs["user_id"].take(starts), lists], ["user_id", "history"])
