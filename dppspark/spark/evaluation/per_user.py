"""The metrics that each user has a value of, for a batch of users at once.

Every function returns arrays of shape (users, methods). NaN means that a slate has no value.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dppspark.errors import InputError
from dppspark.spark.arrow import lengths
from dppspark.spark.evaluation.item_attributes import SharedAttributes
from dppspark.spark.slates.catalogue import features_of
from dppspark.spark.sums import pieces

ACCURACY = ("precision", "recall", "ndcg", "map", "filled")
NEEDS = {
    "redundancy": "features",
    "ild": "features",
    "category_coverage": "categories",
    "novelty": "fans",
}
"""The item attribute that each of the other metrics is made from."""

_USERS_AT_ONCE = 512


@dataclass(frozen=True)
class Scorer:
    """Turns batches of `slates`, `relevant`, `grades` and perhaps `attributes` into sums.

    Unless they are `paired`, a method has no value for a user to whom it gave no slate.
    """

    k: int
    methods: int
    baseline: int
    paired: bool
    metrics: tuple[str, ...]
    earlier_users: int
    shared: SharedAttributes | None

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        sums, products = np.zeros(self.shape), np.zeros((self.methods, self.methods))
        for batch in batches:
            for values in map(self.values, pieces(batch, _USERS_AT_ONCE)):
                sums[0] += _moments(values)
                sums[1] += _moments(values - values[:, [self.baseline]])
                products += values[:, :, 0].T @ values[:, :, 0]
        yield pa.RecordBatch.from_pydict({"sums": [np.append(sums, products)]})

    def unpack(self, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return sums of this `shape`, and those of the products of two methods' precisions."""
        sums, products = np.split(total, [np.prod(self.shape)])
        return sums.reshape(self.shape), products.reshape(self.methods, -1)

    @property
    def shape(self) -> tuple[int, ...]:
        """(value or gain, method, metric or slate size, count or sum or sum of squares)."""
        return 2, self.methods, len(self.metrics) + self.k, 3

    def values(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return each user's and method's metrics, then its precision at sizes 1 to k."""
        ids = pc.unique(batch["slates"].flatten().flatten())
        slates = _item_codes(batch["slates"], ids, self.k).reshape(len(batch), self.methods, -1)
        grades, counts = batch["grades"].flatten().to_numpy(), lengths(batch["relevant"])
        gains = _gains(slates, batch["relevant"], grades, ids)
        hits = gains > 0
        found = accuracy(hits, counts) | {"ndcg": ndcg(gains, grades, counts)}
        found["filled"] = (slates >= 0).mean(axis=2)
        if self.shared or "attributes" in batch.schema.names:
            attributes = self.shared() if self.shared else batch["attributes"].flatten()
            attributes = attributes.take(pc.index_in(ids, value_set=attributes.field("item_id")))
            found |= self._content(_membership(slates, len(ids)), attributes, len(batch))
        by_size = hits.cumsum(axis=2) / np.arange(1, self.k + 1)
        values = np.dstack([*(found[metric] for metric in self.metrics), by_size])
        return values if self.paired else np.where(slates[:, :, :1] < 0, np.nan, values)

    def _content(self, shown: sparse.csr_array, attributes: pa.StructArray, users: int) -> dict:
        formulas: dict[str, Callable[..., np.ndarray]] = {
            "redundancy": mean_cosine,
            "category_coverage": distinct_categories,
            "novelty": partial(novelty, users=self.earlier_users),
        }
        found = {
            metric: formula(shown, attributes).reshape(users, self.methods)
            for metric, formula in formulas.items()
            if metric in self.metrics
        }
        return found | {"ild": 1 - found["redundancy"]} if "redundancy" in found else found


def accuracy(hits: np.ndarray, relevant: np.ndarray) -> dict[str, np.ndarray]:
    """Return the ranking metrics at k, as Spark's `RankingMetrics` defines them."""
    ranks = np.arange(1, hits.shape[2] + 1)
    possible = np.minimum(relevant, len(ranks))[:, None]
    return {
        "precision": hits.mean(axis=2),
        "recall": hits.sum(axis=2) / relevant[:, None],
        "map": (hits * hits.cumsum(axis=2) / ranks).sum(axis=2) / possible,
    }


def ndcg(gains: np.ndarray, grades: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return sum(grade / log2(1 + rank)), over that of the user's `grades`, which descend."""
    k = gains.shape[2]
    starts = counts.cumsum() - counts
    places = np.arange(len(grades)) - np.repeat(starts, counts)
    ideal = np.add.reduceat(grades * (places < k) / np.log2(places + 2), starts)
    return gains @ (1 / np.log2(np.arange(k) + 2)) / ideal[:, None]


def mean_cosine(shown: sparse.csr_array, attributes: pa.StructArray) -> np.ndarray:
    """Return the mean cosine over pairs of items that have features.

    For n unit vectors u, the cosines of all ordered pairs sum to |sum u|^2 - n.
    """
    described = attributes.field("features").is_valid()
    shown = shown[:, np.flatnonzero(described.to_numpy(zero_copy_only=False))]
    units = _unit_rows(attributes.filter(described))
    count = shown @ _squared_norms(units).round()
    return _ratio(_squared_norms(shown @ units) - count, count * (count - 1))


def distinct_categories(shown: sparse.csr_array, attributes: pa.StructArray) -> np.ndarray:
    """Return how many categories each slate touches."""
    counts = lengths(attributes.field("categories"))
    codes = pc.dictionary_encode(attributes.field("categories").flatten())
    has = sparse.csr_array(
        (np.ones(counts.sum()), codes.indices.to_numpy(), np.append(0, counts.cumsum())),
        shape=(len(attributes), len(codes.dictionary)),
    )
    return np.diff((shown @ has).indptr).astype(np.float64)


def novelty(shown: sparse.csr_array, attributes: pa.StructArray, users: int) -> np.ndarray:
    """Return the mean over each slate's items of `-log2((fans + 1) / (users + 1))`."""
    surprise = np.log2((users + 1) / (attributes.field("fans").fill_null(0).to_numpy() + 1))
    return _ratio(shown @ surprise, np.diff(shown.indptr))


def _unit_rows(attributes: pa.StructArray) -> np.ndarray | sparse.csr_array:
    ids, vectors = attributes.field("item_id"), attributes.field("features")
    if pa.types.is_list(vectors.type) and len(odd := np.flatnonzero(np.diff(lengths(vectors)))):
        first, second = ids.slice(odd[0], 2).to_pylist()
        raise InputError(f"items: the features of items {first!r} and {second!r} differ in length.")
    features = features_of(vectors, ids)
    if not features.is_sparse:
        return features.dense * features.inverse_norms[:, None]
    present, columns = np.unique(features.columns, return_inverse=True)
    values = features.values * np.repeat(features.inverse_norms, np.diff(features.offsets))
    return sparse.csr_array((values, columns, features.offsets), shape=(len(ids), len(present)))


def _item_codes(slates: pa.ListArray, ids: pa.Array, k: int) -> np.ndarray:
    """Return (slates, k) positions in `ids`, with -1 past a slate's end and for a repeat."""
    flat = slates.flatten()
    codes = np.full((len(flat), k), -1)
    present = np.arange(k) < lengths(flat)[:, None]
    codes[present] = pc.index_in(flat.flatten(), value_set=ids).to_numpy()
    order = np.argsort(codes, axis=1, kind="stable")
    slate, place = np.nonzero(np.diff(np.take_along_axis(codes, order, axis=1)) == 0)
    codes[slate, order[slate, place + 1]] = -1
    return codes


def _gains(slates: np.ndarray, relevant: pa.Array, grades: np.ndarray, ids: pa.Array) -> np.ndarray:
    """Return the grade of the item in each place, or 0."""
    codes = pc.index_in(relevant.flatten(), value_set=ids).fill_null(len(ids)).to_numpy()
    users = np.repeat(np.arange(len(slates)), lengths(relevant))
    # The last column stays empty, for the places that hold -1.
    table = sparse.csr_array((grades, (users, codes)), shape=(len(slates), len(ids) + 2))
    owners = np.repeat(np.arange(len(slates)), slates[0].size)
    return np.asarray(table[owners, slates.ravel()]).reshape(slates.shape)


def _membership(slates: np.ndarray, items: int) -> sparse.csr_array:
    """Return a matrix with a row per slate and a one for each of its items."""
    rows = slates.reshape(-1, slates.shape[2])
    offsets = np.concatenate([[0], (rows >= 0).sum(axis=1).cumsum()])
    columns = rows[rows >= 0]
    return sparse.csr_array((np.ones(len(columns)), columns, offsets), shape=(len(rows), items))


def _squared_norms(rows: np.ndarray | sparse.csr_array) -> np.ndarray:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->i", rows, rows)
    return np.asarray(rows.power(2).sum(axis=1)).ravel()


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


def _moments(values: np.ndarray) -> np.ndarray:
    present = ~np.isnan(values)
    values = np.where(present, values, 0.0)
    return np.stack([present.sum(axis=0), values.sum(axis=0), (values**2).sum(axis=0)], axis=-1)
