"""On a worker: from an Arrow batch of histories to its users' candidates, or their reasons."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dppspark.arrays import Ragged
from dppspark.relevance.histories import Histories
from dppspark.relevance.log import in_batches
from dppspark.relevance.model import CandidateModel
from dppspark.relevance.reserves import Reserves
from dppspark.spark.arrow import as_lists, lengths
from dppspark.spark.relevance.histories import entries_of

_AT_ONCE = 150_000  # candidates and entries, so that their signals stay in the cache


@dataclass(frozen=True)
class Generator:
    """Gives each user `count` candidates, and the `reserves`. `ids` are null for unlisted items."""

    model: CandidateModel
    reserves: Reserves
    ids: pa.Array
    count: int

    def candidates(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Yield the rows that `RelevanceModel.candidates` describes."""
        # A batch clears a few arrays as long as the catalogue, so it grows with that.
        start, size = 0, max(_AT_ONCE, len(self.ids) // 24)
        for entries in in_batches(entries_of(batch), size, self.count):
            rows, users = batch.slice(start, len(entries.users)), self.model.histories(entries)
            start += len(rows)
            is_given = "wanted" in rows.schema.names
            lists = self._wanted(rows) if is_given else self._retrieve(rows, users)
            flat = {"item_id": self.ids.take(lists.values), **self.model.scores(users, lists)}
            counts, fallback = np.diff(lists.offsets), np.diff(users.liked.items.offsets) == 0
            columns = {name: as_lists(counts, pa.array(values)) for name, values in flat.items()}
            yield pa.RecordBatch.from_pydict(
                {"user_id": rows["user_id"], **columns, "fallback": fallback}
            )

    def reasons(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Yield the rows that `RelevanceModel.reasons` describes."""
        entries, wanted, found = entries_of(batch), self._wanted(batch), []
        for number in range(len(batch)):
            user = self.model.histories(entries.take(np.array([number])))
            found += [self._named_reasons(user, int(item)) for item in wanted.at(number)]
        kind = pa.list_(pa.struct([("text", pa.string()), ("other_id", self.ids.type)]))
        pairs = batch["user_id"].take(wanted.owners()), self.ids.take(wanted.values)
        yield pa.record_batch([*pairs, pa.array(found, kind)], ["user_id", "item_id", "reasons"])

    def _named_reasons(self, user: Histories, item: int) -> list[tuple[str, object]]:
        """Leave out a reason that names an item which is not listed, and so has no id."""
        return [
            (text, self.ids[own].as_py() if own >= 0 else None)
            for text, own in self.model.reasons(user, item)
            if own < 0 or self.ids[own].is_valid
        ]

    def _retrieve(self, rows: pa.RecordBatch, users: Histories) -> Ragged:
        excluded = self._items(rows, "excluded")
        kinds = rows["user_kind"].to_numpy() if "user_kind" in rows.schema.names else None
        pool = self.model.pool(users, excluded, self.count + self.reserves.room)
        pool = self.reserves.restrict(pool, kinds)
        self.model.retrieve(users, pool, self.count)
        self.reserves.add(users, pool)
        return pool.lists()

    def _wanted(self, rows: pa.RecordBatch) -> Ragged:
        wanted = self._items(rows, "wanted")
        return wanted.where(self.ids.take(wanted.values).is_valid().to_numpy(zero_copy_only=False))

    def _items(self, rows: pa.RecordBatch, name: str) -> Ragged:
        """Return the known items of a column of keys, if there is one."""
        if name not in rows.schema.names:
            return Ragged.empty(len(rows))
        positions = self.model.keys.find(rows[name].flatten().to_numpy())
        return Ragged.from_lengths(lengths(rows[name]), positions).where(positions >= 0)
