"""Long candidate lists on their way to Python.

Spark may size an Arrow batch by its rows alone, so a long list travels as several rows. A worker
then holds one batch and one user's list, which it cleans and trims.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from dppspark.spark.arrow import as_lists, lengths, whole_column
from dppspark.spark.columns import quoted, refusal

PIECE = 2_000
MAX_CANDIDATES = 10_000_000  # of one user, who then takes about a gigabyte of a worker's memory


def in_pieces(users: DataFrame, lists: Sequence[str]) -> DataFrame:
    """Cut the parallel `lists` into consecutive rows, over which `pieces_left` falls to 0."""
    size = F.size("item_id")
    problem = refusal(
        *("candidates: user ", F.col("user_id"), " has ", size),
        f" candidates, and the limit is {MAX_CANDIDATES:,}. Keep each user's best.",
    )
    last = F.when(size > MAX_CANDIDATES, problem).otherwise(
        F.expr(f"int((greatest(size(item_id), 1) - 1) div {PIECE})")
    )

    def part(name: str, is_array: bool) -> str:
        """In SQL, since each Column call is a trip to the JVM. Other arrays go in the last."""
        if name in lists:
            piece = f"slice({name}, pieces_left * {PIECE} + 1, {PIECE})"
            return f"IF(size(item_id) > {PIECE}, {piece}, {name}) AS {name}"
        column = quoted(name)
        return f"IF(pieces_left = 0, {column}, NULL) AS {column}" if is_array else column

    parts = [part(field.name, isinstance(field.dataType, ArrayType)) for field in users.schema]
    rows = users.select("*", F.explode(F.sequence(last, F.lit(0))).alias("pieces_left"))
    return rows.selectExpr(*parts, "pieces_left")


def rejoined(batches: Iterable[pa.RecordBatch], lists: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Undo `in_pieces`, but for the order within each list."""
    unfinished: list[pa.RecordBatch] = []
    for batch in batches:
        ends = np.flatnonzero(batch["pieces_left"].to_numpy() == 0) + 1
        if len(ends) == len(batch) and not unfinished:
            yield batch.select(batch.schema.names[:-1])
        elif len(ends):
            yield _whole(pa.Table.from_batches([*unfinished, batch[: ends[-1]]]), lists)
            unfinished = [batch[ends[-1] :]] * bool(ends[-1] < len(batch))
        else:
            unfinished.append(batch)


def _whole(pieces: pa.Table, lists: Sequence[str]) -> pa.RecordBatch:
    last, names = np.flatnonzero(pieces["pieces_left"].to_numpy() == 0), pieces.column_names[:-1]
    counts = np.diff(lengths(pieces["item_id"]).cumsum()[last], prepend=0)
    columns = [
        as_lists(counts, whole_column(pieces[name]).flatten())
        if name in lists
        else whole_column(pieces[name].take(last))
        for name in names
    ]
    return pa.record_batch(columns, names=names)
