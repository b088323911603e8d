"""The peers of the quality benchmark. Each returns a (users, items) score matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from tasks import Features, Task, load

MOST_ITEMS = 8_000  # EASE and SAR hold a dense matrix, so they get the most popular items


@dataclass(frozen=True)
class Likes:
    """The likes before a window, with users and items numbered, and `ages` in windows."""

    users: np.ndarray
    items: np.ndarray
    ages: np.ndarray
    user_ids: pd.Index
    item_ids: pd.Index
    seen: sparse.csr_matrix

    @staticmethod
    @cache
    def before(task: Task, data: Path, back: int) -> Likes:
        """Take the clicks before a window."""
        events, start = load(data, task.log).events, task.window(back)[0]
        clicks = events[events.clicked & (events.time < start)]
        (users, user_ids), (items, item_ids) = clicks.user.factorize(), clicks.item.factorize()
        ages = ((start - clicks.time) / pd.Timedelta(days=task.days)).to_numpy()
        liked = (clicks.value >= task.min_value).to_numpy()
        seen = sparse.csr_matrix((np.ones(len(users)), (users, items)))
        return Likes(users[liked], items[liked], ages[liked], user_ids, item_ids, seen)

    @property
    def shape(self) -> tuple[int, int]:
        return self.seen.shape

    def matrix(self, half_life: float = np.inf) -> sparse.csr_matrix:
        """Return each pair's likes, fading with age."""
        weights = np.exp2(-self.ages / half_life).astype(np.float32)
        return sparse.csr_matrix((weights, (self.users, self.items)), self.shape)

    def binary(self, within: float = np.inf) -> sparse.csr_matrix:
        """Return whether each pair has a like in the last `within` windows."""
        recent = (self.ages < within).astype(np.float32)
        return sparse.csr_matrix((recent, (self.users, self.items)), self.shape).sign()


Peer = Callable[[Likes, np.ndarray, dict], np.ndarray]


def trending(likes: Likes, users: np.ndarray, setting: dict) -> np.ndarray:
    latest = pd.Series(likes.ages).groupby([likes.users, likes.items]).min()
    weights = np.exp2(-latest.to_numpy() / setting["half_life"])
    counts = np.bincount(latest.index.get_level_values(1), weights, likes.shape[1])
    return np.tile(counts.astype(np.float32), (len(users), 1))


def als(likes: Likes, users: np.ndarray, setting: dict) -> np.ndarray:
    model = _fit_als(likes, **setting)
    return model.user_factors[users] @ model.item_factors.T


def news_features(likes: Likes) -> Features:
    """Describe items that have no table by `implicit`'s ALS vectors."""
    vectors = _fit_als(likes, rank=16, alpha=10, half_life=np.inf).item_factors
    return Features(likes.item_ids, sparse.csr_array(normalize(vectors)))


def _fit_als(likes: Likes, rank: int, alpha: float, half_life: float) -> AlternatingLeastSquares:
    model = AlternatingLeastSquares(rank, 10, alpha=alpha, iterations=10, random_state=0)
    model.fit(likes.matrix(half_life).log1p(), show_progress=False)
    return model


def ease(likes: Likes, users: np.ndarray, setting: dict) -> np.ndarray:
    """Steck 2019."""
    matrix = likes.binary(setting["within"])
    head, gram = _gram(matrix)
    gram[np.diag_indices_from(gram)] += setting["penalty"]
    inverse = linalg.cho_solve(linalg.cho_factor(gram), np.eye(len(gram), dtype=np.float32))
    weights = np.eye(len(gram), dtype=np.float32) - inverse / inverse.diagonal()
    return _spread(matrix[users][:, head] @ weights, head, likes)


def sar(likes: Likes, users: np.ndarray, setting: dict) -> np.ndarray:
    """Simple Algorithm for Recommendation: faded affinities times Jaccard similarities."""
    head, gram = _gram(likes.binary())
    counts = gram.diagonal().copy()
    jaccard = gram / (counts[:, None] + counts - gram + np.float32(1e-9))
    return _spread(likes.matrix(setting["half_life"])[users][:, head] @ jaccard, head, likes)


def own_most_bought(likes: Likes, users: np.ndarray, setting: dict) -> np.ndarray:
    popular = trending(likes, users[:1], {"half_life": 1})
    return likes.matrix(setting["half_life"])[users].toarray() + 1e-3 * popular / popular.max()


def _gram(matrix: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    counts = np.asarray(matrix.sum(axis=0)).ravel()
    head = np.argsort(-counts, kind="stable")[: min(MOST_ITEMS, (counts > 1).sum())]
    part = matrix[:, head]
    part = part.toarray() if part.nnz > 0.005 * np.prod(part.shape) else part
    gram = part.T @ part
    return head, gram.toarray() if sparse.issparse(gram) else gram


def _spread(scores: np.ndarray, head: np.ndarray, likes: Likes) -> np.ndarray:
    whole = np.full((len(scores), likes.shape[1]), -np.inf, np.float32)
    whole[:, head] = scores
    return whole


def _grid(**values: tuple) -> Iterator[dict]:
    return (dict(zip(values, point, strict=True)) for point in product(*values.values()))


PEERS: dict[str, tuple[Peer, list[dict]]] = {
    "Trending": (trending, list(_grid(half_life=(1 / 16, 1 / 4, 1, 4, np.inf)))),
    "implicit ALS": (als, list(_grid(rank=(16, 64), alpha=(5,), half_life=(2, np.inf)))),
    "EASE": (ease, list(_grid(penalty=(300, 3_000), within=(4, np.inf)))),
    "SAR": (sar, list(_grid(half_life=(1, 4, np.inf)))),
    "Own most bought": (own_most_bought, list(_grid(half_life=(1, 4, 16, np.inf)))),
}
