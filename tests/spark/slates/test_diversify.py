"""`diversify` gives the slates of `select`, whatever the form of its input."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from dppspark import InputError, select
from dppspark.spark import diversify, slate_udf
from dppspark.spark.slates import catalogue, mapped
from dppspark.spark.slates.id_index import IdIndex
from tests.spark.slates.data import (
    CANDIDATES,
    FEATURES,
    SCORES,
    by_user,
    long_frame,
    long_rows,
    wide_frame,
)

BOTH = ["score", "other"]
EXPECTED = dict(enumerate(select(FEATURES, CANDIDATES, SCORES[..., 0], 4).tolist()))


def test_schema_and_rows(spark, candidates, items):
    rows = [(u, i, r + 1, "model") for u, slate in EXPECTED.items() for r, i in enumerate(slate)]
    expected = spark.createDataFrame(rows, "who long, what long, rank int, source string")
    renamed = candidates.toDF("who", "what", "a.b", "other"), items.toDF("what", "vec", "c", "s")
    found = diversify(*renamed, 4, "a.b", user_col="who", item_col="what", features_col="vec")
    assert_df_equality(found, expected, ignore_row_order=True, ignore_nullable=True)


@pytest.mark.parametrize("blend", ["kernel", "eigen"])
def test_one_row_per_user_equals_select(spark, items, blend):
    expected = select(FEATURES, CANDIDATES, SCORES, 4, weights=[1, 3], blend=blend)
    found = diversify(wide_frame(spark), items, 4, BOTH, [1, 3], blend)
    assert by_user(found) == dict(enumerate(expected.tolist()))


def test_als_output(spark, items):
    rows = [
        (user, list(zip(CANDIDATES[user].tolist(), SCORES[user, :, 0].tolist(), strict=True)))
        for user in EXPECTED
    ]
    schema = "user_id int, recommendations array<struct<movie:int, rating:float>>"
    found = diversify(spark.createDataFrame(rows, schema), items, 4)
    assert found.dtypes[:2] == [("user_id", "int"), ("item_id", "int")]
    assert by_user(found) == EXPECTED


@pytest.mark.parametrize("sparse_share", [0, 2, 1])
def test_ml_vectors_dense_mixed_and_sparse(spark, candidates, sparse_share):
    def vector(i, row):
        is_sparse = sparse_share and i % sparse_share == 0
        return Vectors.sparse(6, range(6), row) if is_sparse else Vectors.dense(row)

    rows = [(i, vector(i, row)) for i, row in enumerate(FEATURES.tolist())]
    items = spark.createDataFrame(rows, ["item_id", "features"])
    assert by_user(diversify(candidates, items, 4)) == EXPECTED


def test_sparse_features_with_huge_unsorted_indices(spark, candidates, items):
    indices = F.array(*[F.lit(2_000_000_000 - 1000 * i) for i in range(6)]).alias("indices")
    hashed = items.select(
        "item_id", F.struct(indices, F.col("features").alias("values")).alias("features")
    )
    assert by_user(diversify(candidates, hashed, 4, broadcast_bytes=0)) == EXPECTED


@pytest.mark.parametrize(("blend", "mode"), [("eigen", "sample"), ("mixture", "sample")])
def test_layout_of_the_input_changes_nothing(spark, candidates, items, configured, blend, mode):
    def run(frame, **options):
        return by_user(diversify(frame, items, 4, BOTH, None, blend, mode, 0.5, 7, **options))

    expected, rows = run(candidates), long_rows()
    np.random.default_rng(1).shuffle(rows)
    assert run(candidates.where("user_id = 5")) == {5: expected[5]}
    for partitions, batch, most in ((1, 7, None), (7, 1, None), (3, 7, 0)):
        with configured(
            {
                "spark.sql.shuffle.partitions": partitions,
                "spark.sql.adaptive.enabled": "false",
                "spark.sql.execution.arrow.maxRecordsPerBatch": batch,
            }
        ):
            assert run(long_frame(spark, rows), broadcast_bytes=most) == expected


@pytest.mark.parametrize("on_one_machine", [True, False])
@pytest.mark.parametrize(("id_type", "form"), [("long", "dense"), ("string", "sparse")])
def test_a_mapped_catalogue_gives_the_same_slates(
    monkeypatch, candidates, items, configured, id_type, form, on_one_machine
):
    monkeypatch.setattr(mapped, "_IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(mapped, "_is_local", lambda _: on_one_machine)
    monkeypatch.setattr(catalogue, "_MOST_UNINDEXED", 0)
    monkeypatch.setattr(catalogue, "_ROWS_AT_ONCE", 25)
    if form == "sparse":
        entries = "named_struct('indices', sequence(5, 0), 'values', reverse(features)) AS features"
        items = items.selectExpr("item_id", entries)
    strays = candidates.limit(2).withColumn("item_id", F.expr("IF(score > other, 777, NULL)"))
    given = candidates.union(strays).withColumn("item_id", F.col("item_id").cast(id_type))
    with configured({"spark.sql.execution.arrow.maxRecordsPerBatch": 7}):
        found = by_user(diversify(given, items.union(items.limit(9)), 4, broadcast_bytes=0))
    assert {user: list(map(int, slate)) for user, slate in found.items()} == EXPECTED


@pytest.mark.parametrize("kind", [pa.int32(), pa.string(), pa.large_string(), pa.decimal128(20)])
def test_the_index_of_ids_agrees_with_arrow(kind):
    rng = np.random.default_rng(0)
    known, sought = (pa.array(rng.permutation(5000)[:n]).cast(kind)[3:] for n in (2000, 4000))
    expected = pc.index_in(sought, known).fill_null(-1).to_pylist()
    assert IdIndex.of(known).find(sought).tolist() == expected
    assert IdIndex.of(known).find(sought[:0]).tolist() == []


def test_the_session_sets_how_much_is_broadcast(candidates, items, configured):
    refused = pytest.raises(InputError, match="whole number of MiB, not '1g'")
    with configured({"spark.dppspark.broadcastMiB": "1g"}), refused:
        diversify(candidates, items)


def test_two_hundred_partitions(candidates, items):
    assert by_user(diversify(candidates.repartition(200), items, 4)) == EXPECTED


def test_users_with_the_same_candidates_draw_independently(spark, candidates, items):
    same = (
        candidates.where("user_id = 0").drop("user_id").crossJoin(spark.range(30).toDF("user_id"))
    )
    first, second = (
        by_user(diversify(same, items, 4, mode="sample", diversity=0.8, seed=s)) for s in (0, 1)
    )
    assert len(set(map(tuple, first.values()))) > 25
    assert sum(first[user] != second[user] for user in first) > 25


def test_column_function_equals_diversify(spark, candidates, items):
    users = wide_frame(spark).withColumns(
        {"item_id": F.array_append("item_id", F.lit(None)), "score": F.array_append("score", 9.0)}
    )
    slate = slate_udf(items, 4, mode="sample", seed=3)
    found = dict(users.select("user_id", slate("user_id", "item_id", "score")).collect())
    assert found == by_user(diversify(candidates, items, 4, mode="sample", seed=3))


def test_tuned_weights_by_user_with_a_row_for_everyone_else(spark, candidates, items):
    schema = "user_id int, components array<string>, weights array<double>, diversity double"
    rows = [(None, BOTH[::-1], [0.0, 1.0], 0.5), (3, BOTH[::-1], [1.0, 0.0], 0.0)]
    table = spark.createDataFrame(rows, schema)
    expected = dict(enumerate(select(FEATURES, CANDIDATES, SCORES[..., 0], 4, 0.5).tolist()))
    expected[3] = CANDIDATES[3, np.argsort(-SCORES[3, :, 1])[:4]].tolist()
    assert by_user(diversify(candidates, items, 4, BOTH, table)) == expected
    with pytest.raises(InputError, match="for the components other, score"):
        diversify(candidates, items, 4, ["score"], table)
    with pytest.raises(InputError, match="tuned for blend 'eigen'"):
        diversify(candidates, items, 4, BOTH, table.withColumn("blend", F.lit("eigen")), "kernel")
    with pytest.raises(InputError, match="one row for each user"):
        diversify(candidates, items, 4, BOTH, table.union(table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": ["scroe"]}, "did you mean 'score'"),
        ({"scores": BOTH, "weights": [1.0]}, "found 1 for 2 components"),
        ({"scores": BOTH, "weights": [2, -1]}, "not negative"),
        ({"blend": "eigne"}, "did you mean 'eigen'"),
        ({"features_col": "category"}, "must be an array of numbers"),
        ({"caps": {"categry": 1}}, "did you mean 'category'"),
        ({"propensities": True}, "sample"),
    ],
)
def test_mistakes_are_named_before_any_work(candidates, items, options, message):
    with pytest.raises(InputError, match=message):
        diversify(candidates, items, **options)
