"""A DataFrame's input columns, as the matrices that the array code reads."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dppspark.errors import InputError
from dppspark.mondrian.inputs.table import MAX_COLUMNS, Schema
from dppspark.mondrian.selection.survey import uneven_rows
from dppspark.spark.columns import named, require_columns, type_of

_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class InputColumns:
    """Where a frame's inputs are: in one `vector` column, or in the columns of a `schema`."""

    vector: str | None
    schema: Schema | None

    @classmethod
    def find(cls, frame: DataFrame, vector: str, names: list[str] | None) -> InputColumns:
        """Use the columns `names` if there are any, or else the column `vector`."""
        require_columns(frame, names or [vector], "Mondrian inputs")
        if not names:
            return cls(vector, None)
        text = [isinstance(kind, T.StringType) for kind in types_of(frame, names)]
        return cls(None, Schema(list(names), text))

    def described(self, width: int) -> Schema:
        """Return the schema, now that the rows are known to have `width` inputs."""
        return self.schema or Schema.numbered(width, str(self.vector))

    def like(self, trained: Schema, frame: DataFrame) -> InputColumns:
        """Return inputs of the kinds that a model was fitted on, or refuse `frame`."""
        if self.schema is None:
            if any(trained.text):
                raise InputError("The model was fitted on columns with text. Set inputCols.")
            return self
        if len(self.schema.names) != len(trained.names):
            raise _other_width(len(self.schema.names), len(trained.names))
        names = self.schema.names
        for name, kind, was_text in zip(names, types_of(frame, names), trained.text, strict=True):
            text = isinstance(kind, T.StringType)
            # A file whose categories happen to be all digits is read as whole numbers.
            if text != was_text and not isinstance(kind, T.IntegralType | T.NullType):
                now, then = ("text", "numbers") if text else ("numbers", "text")
                raise InputError(
                    f"Column {name!r} holds {now}, but held {then} when the model was fitted. "
                    "Cast it, or fit again."
                )
        return InputColumns(None, Schema(names, trained.text))

    def columns(self, frame: DataFrame) -> list[Column]:
        """Return what Python is to be sent: doubles, text, or one array of doubles."""
        if self.schema is None:
            return [_as_array(frame, str(self.vector)).alias("input_0")]
        names = self.schema.names
        columns = zip(names, types_of(frame, names), self.schema.text, strict=True)
        return [
            (named(name).cast("string") if text else as_double(name, kind)).alias(f"input_{place}")
            for place, (name, kind, text) in enumerate(columns)
        ]

    def matrix(self, table: pa.Table, width: int | None = None) -> np.ndarray:
        """Turn rows of `columns` into (rows, inputs) numbers. Vectors must be `width` long."""
        if self.schema is not None:
            return self.schema.matrix(table.to_pandas())
        vectors = table.column(0)
        if vectors.null_count:
            raise InputError(f"Column {self.vector!r} has a null vector. Fill or drop such rows.")
        shortest, longest = pc.min_max(pc.list_value_length(vectors)).as_py().values()
        if not shortest:
            raise InputError(
                f"Column {self.vector!r} has vectors that are empty, or longer than the limit of "
                f"{MAX_COLUMNS:,}. Keep the useful inputs, or reduce them with PCA."
            )
        if shortest != longest:
            raise uneven_rows(shortest, longest)
        if width not in (None, longest):
            raise _other_width(longest, width)
        return pc.list_flatten(vectors).cast(pa.float64()).to_numpy().reshape(-1, longest)


def types_of(frame: DataFrame, names: list[str]) -> list[T.DataType]:
    """Return the columns' types, from one analysis: one for each is slow on a wide table."""
    return [field.dataType for field in frame.select(*map(named, names)).schema]


def as_double(name: str, kind: T.DataType) -> Column:
    """Return a column of numbers, booleans or times as doubles. Times are seconds since 1970."""
    column = named(name)
    if isinstance(kind, T.DateType):
        return F.unix_date(column).cast("double") * _SECONDS_A_DAY
    if isinstance(kind, T.TimestampNTZType):
        return F.concat(column.cast("string"), F.lit("Z")).cast("timestamp").cast("double")
    if isinstance(kind, T.NumericType | T.BooleanType | T.TimestampType | T.NullType):
        return column.cast("double")
    raise InputError(
        f"Column {name!r} is of type {kind.simpleString()}, where a number, boolean or time is "
        "needed. Cast it, or leave it out."
    )


def _as_array(frame: DataFrame, name: str) -> Column:
    """Return the vectors as arrays. One that is too long is sent empty, and so refused cheaply."""
    column, kind = named(name), type_of(frame, name)
    if isinstance(kind, VectorUDT):
        stored = F.unwrap_udt(column)  # only a sparse vector has a `size`
        length = F.coalesce(stored["size"], F.size(stored["values"]))
        values = vector_to_array(column)
    elif isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType):
        length, values = F.size(column), column.cast("array<double>")
    else:
        raise InputError(
            f"Column {name!r} is of type {kind.simpleString()}, where a vector or an array of "
            "numbers is needed. To use plain columns, set inputCols."
        )
    empty = F.array().cast("array<double>")
    return F.when(column.isNotNull(), F.when(length > MAX_COLUMNS, empty).otherwise(values))


def _other_width(found: int, trained: int | None) -> InputError:
    return InputError(f"The rows have {found} inputs, but the model was fitted on {trained}.")
