"""Examples from the log's own past: candidates as of a cut, and which were liked next.

Everything but the labels comes from a `Past` that ends at the cut, so no signal sees its labels.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.relevance.components.base import Component, all_signals
from dppspark.relevance.entries import Entries
from dppspark.relevance.histories import Histories
from dppspark.relevance.past import Past
from dppspark.relevance.pool import Pool
from dppspark.relevance.ranker.fitting import Examples

_MOST_CANDIDATES = 4_000_000


class Cut(NamedTuple):
    """Some `users` as they stood at a cut, and what they `liked` in the horizon after it."""

    users: Histories
    liked: Ragged

    @classmethod
    def after(cls, past: Past, sample: Entries, count: int) -> Cut:
        """Take the users of a sample who liked an item that they could have been offered."""
        end = past.clock._replace(now=past.clock.now + past.clock.horizon)
        liked = Histories.decode(sample, past.items.keys, end).liked
        time = liked.first if past.spec.exclude_seen else liked.last
        later = liked.items.where(time >= past.clock.now)
        active = np.flatnonzero(np.diff(later.offsets))[: max(_MOST_CANDIDATES // count, 1)]
        offsets = np.append(0, later.offsets[active + 1])
        return cls(
            past.histories(sample.take(active)), Ragged(offsets, later.values[: offsets[-1]])
        )

    def examples(
        self,
        pool: Pool,
        retrieve: Callable[[Histories, Pool, int], None],
        components: Sequence[Component],
        rows: int,
    ) -> Examples:
        """Fill the pool, and keep about `rows` candidates, of which up to a third are hits."""
        retrieve(self.users, pool, pool.items.shape[1])
        lists = pool.lists()
        hits = self.users.find(self.liked, lists) >= 0
        n_hits = int(hits.sum())
        of_hits = min(1, rows / 3 / max(n_hits, 1))
        of_misses = min(1, (rows - of_hits * n_hits) / max(len(hits) - n_hits, 1))
        luck = np.random.default_rng(self.users.clock.now).random(len(hits), np.float32)
        kept = luck < np.where(hits, of_hits, of_misses)
        signals: Array = all_signals(components, self.users, lists.where(kept)).T
        return Examples(
            signals, hits[kept], np.full(len(signals), np.log(of_hits / of_misses), np.float32)
        )
