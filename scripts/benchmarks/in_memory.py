"""A pandas log as the `Past` that components learn from, for benchmarks that need no Spark."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from tasks import Features, Task, load

from dppspark.arrays import Ragged
from dppspark.relevance.census import take_census
from dppspark.relevance.components.learned import Learned
from dppspark.relevance.entries import DISLIKE, ENTRY, LIKE, SKIP, Entries
from dppspark.relevance.histories import Histories
from dppspark.relevance.keys import ItemKeys
from dppspark.relevance.log import LocalLog
from dppspark.relevance.past import ItemData, Past
from dppspark.relevance.pool import Pool
from dppspark.relevance.spec import MAX_ITEMS, CandidateSpec


@dataclass(frozen=True)
class InMemory:
    """`user_ids` and `item_ids` are in the order of the log's users and of the item keys."""

    past: Past
    user_ids: pd.Index
    item_ids: pd.Index

    @classmethod
    def of(cls, events: pd.DataFrame, features: Features | None, spec: CandidateSpec) -> InMemory:
        """Read user, item, time, value and clicked. The items are those that have an event."""
        (users, user_ids), (items, item_ids) = _by_key(events.user), _by_key(events.item)
        keys, rows = ItemKeys.of(_keys(item_ids)), np.ones(len(events), ENTRY)
        rows["key"], rows["value"] = keys.keys[items], events.value
        rows["time"] = events.time.astype("datetime64[s]").astype(int)
        liked = events.value >= (spec.min_value or 1)
        rows["kind"] = np.where(events.clicked, np.where(liked, LIKE, DISLIKE), SKIP)
        offsets = np.append(0, np.bincount(users).cumsum())
        log = LocalLog(Entries(_keys(user_ids), offsets, rows[np.argsort(users)]).merged())
        census, listed, content = take_census(log, MAX_ITEMS), np.ones(len(item_ids), bool), None
        if features is not None:
            found = features.ids.get_indexer(item_ids)
            listed = found >= 0
            content = sparse.csr_array(features.rows[found] * listed[:, None], dtype=np.float32)
            content.eliminate_zeros()
            content.indices = content.indices.astype(np.int32)
        data = ItemData(keys, census.first_seen, listed, listed, content)
        return cls(Past.of(log, census, data, spec), user_ids, item_ids)

    def histories(self, ids: pd.Series | list) -> Histories:
        """Decode some users."""
        return self.past.histories(self.past.log.entries.take(self.user_ids.get_indexer(ids)))

    def candidates(self, ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Fit the ranker, and return some users' candidates and their chances, a row for each."""
        past, users = self.past, self.histories(ids)
        model, count = Learned.fit(past), past.spec.count()
        barred = users.seen if past.spec.exclude_seen else Ragged.empty(len(ids))
        model.retrieve(users, pool := Pool.empty(past.items.offered, barred, count), count)
        return pool.items, model.score(users, pool.lists()).reshape(len(ids), count)


def before_window(task: Task, data: Path, back: int, **settings: float) -> InMemory:
    """Return a task's log as it stood before a window."""
    log = load(data, task.log)
    spec = CandidateSpec(exclude_seen=not task.repeats, min_value=task.min_value, **settings)
    return InMemory.of(log.events[log.events.time < task.window(back)[0]], log.features, spec)


def _keys(ids: pd.Index) -> np.ndarray:
    return pd.util.hash_array(ids.to_numpy()).view(np.int64)


def _by_key(ids: pd.Series) -> tuple[np.ndarray, pd.Index]:
    numbers, distinct = ids.factorize()
    order = np.argsort(_keys(distinct))
    return np.argsort(order)[numbers], distinct[order]
