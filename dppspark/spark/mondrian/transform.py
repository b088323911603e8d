"""Applying a fitted model or feature map to a DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import Broadcast
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from dppspark.mondrian.model import FeatureMap
from dppspark.spark.mondrian.inputs import Inputs
from dppspark.spark.mondrian.rows import regroup

# Features are returned in batches of about this many entries, which bounds a worker's memory.
_BATCH_ENTRIES = 2**22


def matrix_udf(
    frame: DataFrame,
    inputs: Inputs,
    width: int,
    function: Callable[[np.ndarray], pd.Series],
    kind: str,
) -> Column:
    """Return the column of type `kind` that `function` makes from each block of inputs."""

    def apply(frames: Iterator[pd.DataFrame]) -> Iterator[pd.Series]:
        for table in regroup(_as_arrow(part, inputs) for part in frames):
            yield function(inputs.matrix(table, width))

    return F.pandas_udf(apply, kind)(F.struct(*inputs.columns(frame)))  # type: ignore[call-overload]


def _as_arrow(frame: pd.DataFrame, inputs: Inputs) -> pa.RecordBatch:
    """Convert with stated types, which a batch of nulls could not tell."""
    if inputs.schema is None:
        kinds = [pa.list_(pa.float64())]
    else:
        kinds = [pa.string() if text else pa.float64() for text in inputs.schema.text]
    return pa.RecordBatch.from_pandas(frame, pa.schema(zip(frame.columns, kinds, strict=True)))


def prediction_column(frame: DataFrame, inputs: Inputs, width: int, model: Broadcast) -> Column:
    """Return each row's prediction."""
    return matrix_udf(frame, inputs, width, lambda x: pd.Series(model.value.predict(x)), "double")


def with_features(
    frame: DataFrame, keep: list[Column], inputs: Inputs, features: Broadcast, added: StructField
) -> DataFrame:
    """Return the columns `keep`, and `added`: ML vectors, or just the positions of their entries.

    Only a frame-level function can build these without a Python object for each entry.
    """
    sent = frame.select(*keep, F.struct(*inputs.columns(frame)))
    schema = StructType([*sent.schema.fields[:-1], added])
    # mapInArrow cannot look up a column whose name has a dot.
    sent = sent.toDF(*(f"column_{place}" for place in range(len(schema))))
    as_vectors = isinstance(added.dataType, VectorUDT)
    return sent.mapInArrow(partial(_add_features, inputs, features, as_vectors), schema)


def _add_features(
    inputs: Inputs, features: Broadcast, as_vectors: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Replace the last column, a struct of inputs, with features."""
    mapping: FeatureMap = features.value
    step = max(_BATCH_ENTRIES // mapping.process.n_trees, 1)
    for table in regroup(batches):
        last = table.num_columns - 1
        matrix = inputs.matrix(table.select([last]).flatten(), mapping.encoding.columns)
        for start in range(0, len(matrix), step):
            columns = mapping.columns(matrix[start : start + step])
            size = mapping.cells.n_columns
            added = _sparse_vectors(columns, size) if as_vectors else as_lists(columns)
            part = table.slice(start, step).set_column(last, table.field(last).name, added)
            yield from part.combine_chunks().to_batches()


def _sparse_vectors(columns: np.ndarray, size: int) -> pa.StructArray:
    """Lay rows out as `VectorUDT` does, whose type 0 means sparse."""
    rows, trees = columns.shape
    fields = {
        "type": pa.array(np.zeros(rows, np.int8)),
        "size": pa.array(np.full(rows, size, np.int32)),
        "indices": as_lists(columns),
        "values": as_lists(np.full(columns.shape, trees**-0.5)),
    }
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def as_lists(matrix: np.ndarray) -> pa.ListArray:
    """Return the rows of a matrix as Arrow lists."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, matrix.ravel())
