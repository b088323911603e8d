"""Candidates that are made on the worker that chooses among them, and so never cross the JVM."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from dppspark.spark.slates.grouping import score_names

Generate = Callable[[pa.RecordBatch], Iterable[pa.RecordBatch]]
Expand = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class Generated:
    """One of `rows` for each user, which `generate` turns, in order, into one row of `schema`."""

    rows: DataFrame
    generate: Generate
    schema: StructType

    def frame(self) -> DataFrame:
        """Return the generated rows as an ordinary table."""
        return self.rows.mapInArrow(partial(_generated, self.generate), self.schema)

    def expander(self, scores: Sequence[str]) -> Expand:
        """Return what adds the lists of `group_candidates` to `rows`, or to rows joined to them."""
        names = {name: name for name in {"item_id", "fallback"} & {*self.schema.names}}
        names |= dict(zip(scores, score_names(len(scores)), strict=True))
        return partial(_expanded, self.generate, names)


def _generated(generate: Generate, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        yield from generate(batch)


def _expanded(
    generate: Generate, names: dict[str, str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        start = 0
        for piece in generate(batch):
            users, start = batch.slice(start, len(piece)), start + len(piece)
            columns = [*users.columns, *(piece[name] for name in names)]
            yield pa.record_batch(columns, [*users.schema.names, *names.values()])
