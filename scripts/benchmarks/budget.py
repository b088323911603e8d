"""What the precision budget costs and buys, beside pyversity's strategies on the same scores.

    python scripts/benchmarks/budget.py DATA_FOLDER [--windows 6] [--tasks NAME ...]

Each window is a night of its own, run on arrays, which has seen none of the events that score it.
The frontier is that of the test window, for a hashed sample of users. It compares expected
precision, in which chance plays no part. pyversity's scores run from 0 to 1.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyversity
from harness import print_table
from in_memory import before_window
from scipy import sparse
from sklearn.preprocessing import normalize
from tasks import TASKS, Features, Task, load, measure
from threadpoolctl import threadpool_limits

from dppspark import select
from dppspark.relevance.vectors import fit_vectors

PEERS = ("mmr", "msd", "dpp", "cover", "ssd")
LEVELS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9)
K, FRONTIER_USERS = 10, 400


class Night(NamedTuple):
    """Each user's candidates, as rows of the `features`, and their chances."""

    users: pd.Index
    features: Features
    items: np.ndarray
    chances: np.ndarray

    @classmethod
    def before(cls, task: Task, data: Path, back: int) -> Night:
        log = before_window(task, data, back)
        past, keys = log.past, log.past.items.keys
        if (rows := past.items.content) is None:
            vectors = fit_vectors(past.log, keys, past.clock, 1, past.spec.als, 1)
            rows = sparse.csr_array(normalize(vectors.features(keys.keys)))
        return cls(log.user_ids, Features(log.item_ids, rows), *log.candidates(log.user_ids))

    def slates(self, **settings: float) -> np.ndarray:
        return select(self.features.rows, self.items, self.chances, K, **settings)

    def rows(self, slates: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            {"user": self.users.repeat(K), "item": self.features.ids[slates.ravel()]}
        )

    def point(self, slates: np.ndarray) -> tuple[float, float]:
        """Return the redundancy and the expected precision of some slates."""
        rows = self.rows(slates)
        shown = (self.items[:, :, None] == slates[:, None]).any(axis=2)
        return measure(rows, rows, self.features).redundancy, self.chances[shown].mean()


def peer_slates(night: Night, peer: str) -> np.ndarray:
    """Return (levels, users, k)."""
    slates = []
    for items, chances in zip(night.items, night.chances, strict=True):
        rows, scores = night.features.rows[items], (chances - chances.min()) / np.ptp(chances)
        vectors = rows[:, np.unique(rows.indices)].toarray()
        slates.append(
            [items[pyversity.diversify(vectors, scores, K, peer, x).indices] for x in LEVELS]
        )
    return np.swapaxes(slates, 0, 1)


def frontier_row(task: Task, whole: Night) -> list[str]:
    """Spend the budget within slates alone, and read each peer's curve at our redundancy."""
    few = slice(FRONTIER_USERS)
    night = Night(whole.users[few], whole.features, whole.items[few], whole.chances[few])
    top_k = night.point(night.slates(diversity=0))
    redundancy, ours = night.point(night.slates(probabilities=True, across_users=0))
    kept = [ours]
    for peer in PEERS:
        curve = np.array(sorted([top_k, *map(night.point, peer_slates(night, peer))]))
        kept.append(np.interp(redundancy, *curve.T, left=np.nan))
    return [task.name, *("not reached" if np.isnan(x) else f"{x / top_k[1]:.1%}" for x in kept)]


def task_rows(task: Task, data: Path, windows: int) -> tuple[list[str], list[str]]:
    """Return a task's row in the table of the budget, and in that of the frontier."""
    ratios = []
    for back in reversed(range(windows)):
        night = Night.before(task, data, back)
        relevant = task.relevant(load(data, task.log).events, back)
        top_k, default = (
            measure(night.rows(night.slates(**settings)), relevant, night.features)
            for settings in ({"diversity": 0}, {"probabilities": True})
        )
        ratios.append(np.divide(default, top_k))
    kept, _, redundancy, items, _ = np.mean(ratios, axis=0)
    error = np.std(ratios, axis=0, ddof=1)[0] / windows**0.5
    cells = f"{1 - kept:.1%} ± {error:.1%}", f"{redundancy:.2f}x", f"{items:.2f}x"
    return [task.name, *cells], frontier_row(task, night)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the logs")
    parser.add_argument("--windows", type=int, default=6)
    parser.add_argument("--tasks", nargs="+", default=[task.name for task in TASKS])
    given = parser.parse_args()
    with threadpool_limits(1):
        rows = [task_rows(t, given.data, given.windows) for t in TASKS if t.name in given.tasks]
    budget, frontier = zip(*rows, strict=True)
    print_table(["Against top-k", "Precision lost", "Redundancy", "Effective items"], budget)
    print_table(["Expected precision kept", "dppspark", *map(str.upper, PEERS)], frontier)


if __name__ == "__main__":
    main()
