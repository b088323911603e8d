"""From events to one row for each user, whose `history` holds their packed entries."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.relevance.entries import DISLIKE, ENTRY, LIKE, SKIP, UNDATED, Entries
from dppspark.spark.arrow import run_starts
from dppspark.spark.ids import id_hash

_ROWS_AT_ONCE = 200_000
_SORTED_ROWS = 150_000
_MOST_PARTS = 200  # past which Spark sorts each task's rows by part, too


def is_like(min_value: float | None) -> Column:
    """Tell whether an event is a click whose value is at least `min_value`, or else above 0."""
    valued = F.col("value") > 0 if min_value is None else F.col("value") >= min_value
    return F.col("clicked") & valued


def user_histories(events: DataFrame, count: int, min_value: float | None) -> DataFrame:
    """Sum up `count` usable events as user_id, `user` and `history`.

    `user` is the id's hash. Events are sorted and merged as a stream, and a history is one binary
    value, which costs the JVM nothing to cache or to pass to Python.
    """
    dated = F.least(F.greatest(F.unix_seconds("time"), F.lit(UNDATED + 1)), F.lit(2**32 - 1))
    position = F.col("position") if "position" in events.columns else F.lit(0)
    time = F.when(F.col("time").isNull(), F.greatest(position + UNDATED, F.lit(0))).otherwise(dated)
    kind = F.when(is_like(min_value), LIKE).when(F.col("clicked"), DISLIKE).otherwise(SKIP)
    rows = events.select(
        "user_id",
        id_hash("item_id").alias("key"),
        time.cast("long").alias("time"),
        F.col("value").cast("float"),
        kind.cast("byte").alias("kind"),
    )
    runs = _user_by_user(rows, count).withColumn("user", id_hash("user_id"))
    schema = runs.select("user_id", "user", F.lit(None).cast("binary").alias("history")).schema
    return runs.mapInArrow(merge_events, schema)


def _user_by_user(rows: DataFrame, count: int) -> DataFrame:
    """Bring each user's rows together. A task sorts several small parts quicker than one large."""
    setting = rows.sparkSession.conf.get("spark.sql.shuffle.partitions") or ""
    tasks = int(setting) if setting.isdecimal() else _MOST_PARTS  # some platforms allow "auto"
    each = min(count // _SORTED_ROWS, _MOST_PARTS) // tasks
    if each < 2:  # with no number given, Spark may merge the parts
        return rows.repartition("user_id").sortWithinPartitions("user_id")
    return rows.repartition(each * tasks, "user_id").sortWithinPartitions("user_id").coalesce(tasks)


def merge_events(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Turn rows that come user by user into histories. Memory grows with a user's entries alone."""
    ids: list[pa.Array] = []
    waiting: list[Entries] = []
    rows, enough = 0, _ROWS_AT_ONCE
    for batch in filter(len, batches):
        starts = run_starts(users := batch["user"].to_numpy())
        ids.append(batch["user_id"].take(starts))
        waiting.append(Entries(users[starts], np.append(starts, len(batch)), _packed(batch)))
        if (rows := rows + len(batch)) >= enough:
            names, merged = _merged(ids, waiting)
            last = len(names) - 1  # this user may have more to come
            yield _as_rows(names, merged)[:last]
            ids, waiting = [names[last:]], [merged.take(np.array([last]))]
            rows = len(waiting[0].rows)
            enough = max(_ROWS_AT_ONCE, 2 * rows)
    if rows:
        yield _as_rows(*_merged(ids, waiting))


def _packed(batch: pa.RecordBatch) -> np.ndarray:
    rows = np.empty(len(batch), ENTRY)
    rows["count"] = 1
    for name in ("key", "time", "value", "kind"):
        rows[name] = batch[name].fill_null(0).to_numpy()
    return rows


def _merged(ids: list[pa.Array], parts: list[Entries]) -> tuple[pa.Array, Entries]:
    users, offsets, rows = Entries.joined(parts)
    firsts = run_starts(users)
    whole = Entries(users[firsts], np.append(offsets[firsts], len(rows)), rows)
    return pa.concat_arrays(ids).take(firsts), whole.merged()


def _as_rows(ids: pa.Array, entries: Entries) -> pa.RecordBatch:
    offsets = (entries.offsets * ENTRY.itemsize).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(entries.rows.view(np.uint8))]
    histories = pa.Array.from_buffers(pa.binary(), len(ids), buffers)
    return pa.record_batch(
        [ids, pa.array(entries.users), histories], ["user_id", "user", "history"]
    )


def entries_of(batch: pa.RecordBatch) -> Entries:
    """Read the columns `user` and `history`, without a copy. A null history is empty."""
    histories = batch["history"].fill_null(b"").cast(pa.large_binary())
    _, offsets, data = histories.buffers()
    ends = np.frombuffer(offsets, np.int64)[histories.offset :][: len(batch) + 1]
    rows = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]].view(ENTRY)
    return Entries(batch["user"].to_numpy().copy(), (ends - ends[0]) // ENTRY.itemsize, rows)
