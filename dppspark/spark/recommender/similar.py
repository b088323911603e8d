"""A varied slate for every item's own page. To the selection, each item is a user."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType, StructType

from dppspark.errors import InputError
from dppspark.relevance.keys import ItemKeys
from dppspark.relevance.past import Past
from dppspark.relevance.pool import Pool
from dppspark.relevance.reserves import Reserves
from dppspark.relevance.similar import SimilarModel, alone
from dppspark.relevance.spec import SimilarSpec
from dppspark.spark.arrow import as_lists
from dppspark.spark.caching import cached
from dppspark.spark.columns import type_of
from dppspark.spark.features.describe import with_labels
from dppspark.spark.ids import id_hash
from dppspark.spark.recommender.inputs import Inputs
from dppspark.spark.recommender.pool import by_each_tag, described_items
from dppspark.spark.relevance.items import collect_items
from dppspark.spark.slates.api import slate_rows
from dppspark.spark.slates.broadcast import share
from dppspark.spark.slates.generated import Generated
from dppspark.spark.slates.request import SlateRequest
from dppspark.spark.slates.rules import Columns, Rules
from dppspark.spark.slates.serving import Served, serve
from dppspark.spark.slates.weights import Weights
from dppspark.spark.sums import pieces

_ANCHORS_AT_ONCE = 2_000


@dataclass(frozen=True)
class _AnchorScorer:
    model: SimilarModel
    reserves: Reserves
    keys: ItemKeys
    ids: pa.Array
    count: int

    def candidates(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Yield each anchor's lists. They are empty if `max_items` left it out."""
        for rows in pieces(batch, _ANCHORS_AT_ONCE):
            found, counts = self.keys.find(rows["anchor"].to_numpy()), np.zeros(len(rows), np.int64)
            anchors = found[found >= 0]
            pool = Pool.empty(self.model.offered, alone(anchors), self.count + self.reserves.room)
            profiles = self.model.retrieve(anchors, pool, self.count)
            self.reserves.add_popular(pool)
            lists, counts[found >= 0] = pool.lists(), pool.sizes
            scores = pa.array(self.model.score(anchors, profiles, lists), pa.float32())
            columns = [as_lists(counts, each) for each in (self.ids.take(lists.values), scores)]
            yield pa.record_batch([rows["user_id"], *columns], ["user_id", "item_id", "score"])


def serve_similar(
    inputs: Inputs, request: SlateRequest, spec: SimilarSpec, scope: ExitStack
) -> Served:
    """Choose a slate for every item that has features, whether or not it may be shown itself."""
    if inputs.log is None and spec.kind == "goes_with":
        raise InputError('kind = "goes_with" is learned from baskets, so it needs events.')
    items = cached(described_items(inputs, inputs.learned_vectors()), scope)
    items = with_labels(items, inputs.features)
    rules = _for_anybody(by_each_tag(request.rules, inputs.features))
    request = replace(request, rules=rules, weights=Weights.read(None, ["score"]), holdout=None)
    scorer = share(items, _fit(inputs, items, request, spec))
    kind, described = type_of(items, "item_id"), items.where("features IS NOT NULL")
    schema = StructType().add("user_id", kind)
    schema.add("item_id", ArrayType(kind)).add("score", ArrayType(FloatType()))
    anchors = described.select(
        F.col("item_id").alias("user_id"), id_hash("item_id").alias("anchor")
    )
    lists = Generated(anchors.repartition("anchor"), lambda rows: scorer().candidates(rows), schema)
    return serve(lists, items, request)


def similar_rows(slates: DataFrame) -> DataFrame:
    """Return anchor_id, item_id and rank."""
    return slate_rows(slates).selectExpr("user_id AS anchor_id", "item_id", "rank")


def _for_anybody(rules: Rules) -> Rules:
    """Keep the rules on items. Anybody may see the page, so it is as for an unknown user."""
    return Rules(
        exclude=rules.tables("exclude", Columns(), for_everyone=True),
        eligible=rules.eligible,
        users=None if rules.users is None else rules.users.limit(0),
        caps=rules.caps,
        floors=rules.floors,
        boosts=rules.boosts,
    )


def _fit(
    inputs: Inputs, items: DataFrame, request: SlateRequest, spec: SimilarSpec
) -> _AnchorScorer:
    log, k, content = inputs.log, request.spec.k, inputs.features.content_column or "features"
    found = collect_items(log, items, inputs.spec, request.rules, {}, content, inputs.item_count)
    if log is None:
        model = SimilarModel.of(found.data, inputs.spec.max_scanned)
    else:
        past = Past.of(log.entries, log.census, found.data, inputs.spec)
        gap = np.inf if spec.basket else 60 * spec.session_minutes
        model = SimilarModel.fit(past, gap if spec.kind == "goes_with" else None)
    reserves = Reserves.of(model.ranking, found.rules, k)
    return _AnchorScorer(model, reserves, found.data.keys, found.ids, max(60, 4 * k))
