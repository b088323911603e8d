"""Candidates, items and rules, made ready for a function that takes a batch of users at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType, StructType

from dppspark.errors import InputError
from dppspark.slates.spec import SlateSpec
from dppspark.spark.arrow import runs
from dppspark.spark.columns import require_columns, type_of
from dppspark.spark.ids import id_hash
from dppspark.spark.partitions import one_task_each
from dppspark.spark.slates import broadcast
from dppspark.spark.slates.batches import Decoder, UserBatch
from dppspark.spark.slates.generated import Expand, Generated
from dppspark.spark.slates.grouping import group_candidates, refuse_repeated_users
from dppspark.spark.slates.items import item_table
from dppspark.spark.slates.pieces import in_pieces, rejoined
from dppspark.spark.slates.rules import Columns, Rules
from dppspark.spark.slates.user_rules import with_rules

Candidates = DataFrame | Generated


class UserRows(NamedTuple):
    frame: DataFrame  # a row for each user, with their lists unless there is `expand`
    unique: bool  # if not, a user with two rows is refused once their results are there
    item_type: DataType
    expand: Expand | None = None


@dataclass(frozen=True)
class Users:
    """One row for each user, keyed by `user_id`, and the means to decode them on workers."""

    rows: UserRows
    decoder: Decoder
    reader: broadcast.Reader
    gather: Callable[[Candidates], UserRows]

    @property
    def frame(self) -> DataFrame:
        return self.rows.frame

    @property
    def user_type(self) -> DataType:
        return self.frame.schema["user_id"].dataType

    @property
    def item_type(self) -> DataType:
        return self.rows.item_type

    def transform(self, change: Callable[[DataFrame], DataFrame]) -> Users:
        """Filter the users, or add columns. Those reach `UserBatch.table`."""

        def changed(rows: UserRows) -> UserRows:
            return rows._replace(frame=change(rows.frame))

        return replace(self, rows=changed(self.rows), gather=lambda c: changed(self.gather(c)))

    def with_candidates(self, candidates: Candidates) -> Users:
        """Return the users of other candidates of the same schema, with all else as it is."""
        return replace(self, rows=self.gather(candidates))

    def map_batches(
        self, function: Callable[[UserBatch], Sequence[object]], schema: StructType
    ) -> DataFrame:
        """Run `function` on every batch. It returns the schema's columns, NumPy or Arrow."""
        return self._map(self.frame, function, schema, False)

    def map_groups(
        self, function: Callable[[UserBatch], Sequence[object]], schema: StructType, groups: int
    ) -> DataFrame:
        """Do as `map_batches`, with one batch for each of the `groups` in the column `group`."""
        return self._map(one_task_each(self.frame, "group", groups), function, schema, True)

    def _map(
        self,
        frame: DataFrame,
        function: Callable[[UserBatch], Sequence[object]],
        schema: StructType,
        grouped: bool,
    ) -> DataFrame:
        decoder, reader, types = self.decoder, self.reader, to_arrow_schema(schema)
        if (expand := self.rows.expand) is None:
            frame, expand = in_pieces(frame, decoder.lists), partial(rejoined, lists=decoder.lists)

        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            covered = reader(expand(batches))
            for users, catalogue in _whole_groups(covered) if grouped else covered:
                columns = function(decoder.decode(users, catalogue))
                yield pa.RecordBatch.from_arrays(list(columns), schema=types)

        results = frame.mapInArrow(run, schema)
        checkable = "user_id" in schema.names and not self.rows.unique
        return refuse_repeated_users(results) if checkable else results


def _whole_groups(covered: Iterable[broadcast.Covered]) -> Iterator[broadcast.Covered]:
    parts = ((run, c) for users, c in covered for run in runs(users, users["group"].to_numpy()))
    for _, group in groupby(parts, lambda part: part[0]["group"][0].as_py()):
        users, catalogues = zip(*group, strict=True)
        yield pa.Table.from_batches(users).combine_chunks().to_batches()[0], catalogues[0]


def prepare_users(
    candidates: Candidates,
    items: DataFrame,
    settings: SlateSpec,
    scores: Sequence[str],
    rules: Rules | None = None,
    columns: Columns | None = None,
    broadcast_bytes: int | None = None,
) -> Users:
    """Group the candidates by user. No Spark job that this runs reads the candidates."""
    rules, columns = rules or Rules(), columns or Columns()
    if not scores:
        raise InputError("scores: name at least one column of the candidates.")
    for column, value, least in rules.each_floor():
        if least > settings.k:
            raise InputError(
                f"The floor on {column!r} asks for {least} items with {value!r}, "
                f"but k is {settings.k}."
            )
    require_columns(items, [columns.item], "items")
    known_type = type_of(items, columns.item)

    def gather(candidates: Candidates) -> UserRows:
        if isinstance(candidates, Generated):
            item_type, expand = _item_type(candidates.schema), candidates.expander(scores)
            rows = UserRows(candidates.rows, True, item_type, expand)
        else:
            frame, unique = group_candidates(candidates, scores, columns, known_type)
            rows = UserRows(frame, unique, _item_type(frame.schema))
        frame = with_rules(rows.frame, rules, columns, rows.item_type)
        return rows._replace(
            frame=frame.withColumn("key", user_key(F.col("user_id"), settings.seed))
        )

    rows = gather(candidates)
    table = item_table(items, columns, rules, rows.item_type)
    decoder = Decoder(len(scores), settings.k, rules.repulsion, settings.max_candidates)
    reader = broadcast.reader_of(broadcast.share_catalogue(table, broadcast_bytes))
    return Users(rows, decoder, reader, gather)


def _item_type(lists: StructType) -> DataType:
    return lists["item_id"].dataType.elementType  # type: ignore[attr-defined]


def user_key(user: Column, seed: int) -> Column:
    """Return all that a user's random draws depend on. An id gives the same key in any type."""
    return id_hash(F.lit(f"{seed}:"), user)
