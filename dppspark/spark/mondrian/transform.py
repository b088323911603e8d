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
    function: Callable[[np.ndarray], Iterable[pd.Series | pd.DataFrame]],
    kind: str,
) -> Column:
    """Return the column of type `kind` that `function` yields, in parts, from blocks of inputs."""

    def apply(frames: Iterator[pd.DataFrame]) -> Iterator[pd.Series]:
        for table in regroup(_as_arrow(part, inputs) for part in frames):
            yield from function(inputs.matrix(table, width))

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
    return matrix_udf(frame, inputs, width, lambda x: [pd.Series(model.value.predict(x))], "double")


def indices_column(frame: DataFrame, inputs: Inputs, width: int, features: Broadcast) -> Column:
    """Return each row's feature columns, one for each tree."""

    def indices(matrix: np.ndarray) -> Iterator[pd.Series]:
        for columns in _column_batches(features.value, matrix):
            yield pd.Series(pd.arrays.ArrowExtensionArray(as_lists(columns)))

    return matrix_udf(frame, inputs, width, indices, "array<int>")


def _column_batches(features: FeatureMap, matrix: np.ndarray) -> Iterator[np.ndarray]:
    batches = -(-len(matrix) * features.process.n_trees // _BATCH_ENTRIES)
    return map(features.columns, np.array_split(matrix, min(batches, len(matrix))))


def with_vectors(frame: DataFrame, inputs: Inputs, features: Broadcast, name: str) -> DataFrame:
    """Add the column `name` of sparse ML vectors.

    Only a frame-level function can build ML vectors without a Python object for each row.
    """
    size = features.value.cells.n_columns
    vectors = StructField(name, VectorUDT(), metadata={"ml_attr": {"num_attrs": size}})
    sent = frame.select("*", F.struct(*inputs.columns(frame)))
    # mapInArrow cannot look up a column whose name has a dot.
    sent = sent.toDF(*(f"column_{place}" for place in range(len(sent.columns))))
    schema = StructType([*frame.schema, vectors])
    return sent.mapInArrow(partial(_add_vectors, inputs, features), schema)


def _add_vectors(
    inputs: Inputs, features: Broadcast, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Replace the last column, a struct of inputs, with vectors."""
    mapping: FeatureMap = features.value
    for table in regroup(batches):
        last, done = table.num_columns - 1, 0
        matrix = inputs.matrix(table.select([last]).flatten(), mapping.encoding.columns)
        for columns in _column_batches(mapping, matrix):
            vectors = _sparse_vectors(columns, mapping.cells.n_columns)
            part = table.slice(done, len(columns)).set_column(last, table.field(last).name, vectors)
            yield from part.combine_chunks().to_batches()
            done += len(columns)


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
