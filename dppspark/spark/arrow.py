"""Bringing a DataFrame to the driver as Arrow, without making Python objects of its values."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema


def collect_arrow(frame: DataFrame) -> pa.Table:
    """Return all rows of `frame`, on classic Spark or Spark Connect."""
    if hasattr(type(frame), "toArrow"):  # from Spark 4.0
        return frame.toArrow()
    rows = frame.mapInArrow(_serialised, "stream binary").collect()
    tables = [pa.ipc.open_stream(row.stream).read_all() for row in rows]
    return pa.concat_tables(tables) if tables else to_arrow_schema(frame.schema).empty_table()


def dense_rows(column: pa.Array, width: int) -> np.ndarray:
    """Stack lists of one length as float32 rows, with zeros for a null list."""
    present = column.is_valid().to_numpy(zero_copy_only=False)
    rows = np.zeros((len(column), width), np.float32)
    values = column.flatten().to_numpy(zero_copy_only=False)
    rows[present] = values.reshape(present.sum(), width)
    return rows


def _serialised(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield pa.record_batch([pa.array([sink.getvalue().to_pybytes()])], names=["stream"])
