"""The budget, limits on exposure and the holdout, on DataFrames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from pyspark.sql import functions as F

from dppspark import InputError, select
from dppspark.spark import diversify, slate_udf
from dppspark.spark.budget import solving
from dppspark.spark.budget.figures import slate_figures
from dppspark.spark.budget.solution import Solution
from dppspark.spark.slates.api import slate_rows
from dppspark.spark.slates.request import PROBABILITY, SlateRequest
from dppspark.spark.slates.serving import serve
from tests.budget.shop import Shop

USERS, ITEMS, K = 400, 60, 5
SHOP = Shop(USERS, ITEMS)


@pytest.fixture(scope="module")
def frames(spark):
    lists = {"user_id": range(USERS), "item_id": SHOP.candidates.tolist()}
    candidates = spark.createDataFrame(pd.DataFrame(lists | {"score": SHOP.chances.tolist()}))
    rows = [(item, tags, item % 3) for item, tags in enumerate(SHOP.tags.tolist())]
    items = spark.createDataFrame(rows, "item_id long, features array<float>, shelf int")
    candidates, items = candidates.coalesce(2).cache(), items.coalesce(1).cache()
    yield candidates.withMetadata("score", {PROBABILITY: True}), items
    candidates.unpersist(), items.unpersist()


def as_array(rows):
    found = rows.toPandas().pivot(index="user_id", columns="rank", values="item_id")
    return found.fillna(-1).to_numpy(int)


def test_marked_scores_spend_the_default_budget_and_the_figures_say_so(frames):
    served = serve(*frames, SlateRequest.of(k=K))
    found, figures = as_array(slate_rows(served.slates)), slate_figures(served.slates)
    assert 0.049 <= SHOP.loss(found) <= 0.05
    assert figures.expected_precision == pytest.approx(SHOP.hits(found) / found.size)
    assert 1 - figures.expected_precision / figures.top_k_precision == pytest.approx(
        SHOP.loss(found)
    )
    assert figures.redundancy == pytest.approx(SHOP.redundancy(found))
    assert figures.effective_items == pytest.approx(SHOP.effective_items(found))
    assert figures.distinct_items == len(np.unique(found))
    assert figures.commonest_share == SHOP.counts(found).max() / USERS


def test_limits_hold_whatever_the_layout_and_one_user_can_be_replayed(frames):
    candidates, items = frames
    request = SlateRequest.of(k=K, max_share=0.15, caps={"shelf": 2})
    served = serve(candidates, items, request)
    stored = TypeAdapter(Solution).dump_json(replace(served.solution, groups=3))
    solution = TypeAdapter(Solution).validate_json(stored)
    found = as_array(slate_rows(serve(candidates, items, request, solution=solution).slates))
    assert found.min() >= 0
    assert 55 < SHOP.counts(found).max() <= 60
    assert max(np.bincount(slate % 3).max() for slate in found) == 2

    long = candidates.selectExpr("string(user_id)", "inline(arrays_zip(item_id, score))")
    joined = SlateRequest.of(
        k=K, max_share=0.15, caps={"shelf": 2}, probabilities=True, broadcast_bytes=0
    )
    assert serve(long.repartition(5).sort(F.rand(0)), items, joined).solution == served.solution
    group = long.where(solution.needed_for(["17"]))
    rows = slate_rows(serve(group, items, joined, solution=solution).slates).toPandas()
    assert 100 < rows.user_id.nunique() < 170
    assert rows[rows.user_id == "17"].sort_values("rank").item_id.tolist() == found[17].tolist()


def test_a_large_night_is_solved_on_a_sample_and_cut_into_groups(frames, monkeypatch):
    monkeypatch.setattr(solving, "_GROUP_CANDIDATES", 5_000)
    monkeypatch.setattr(solving, "sample_size", lambda _: 256)
    solution = serve(*frames, SlateRequest.of(k=K, max_share=0.5)).solution
    assert solution.sampled_users == 256
    assert solution.groups in (5, 6)  # for 24,000 candidates


def test_a_column_limits_each_item_at_the_least_cost(frames):
    stocked = frames[1].selectExpr("*", "if(item_id < 50, item_id, NULL) AS stock")
    found = as_array(diversify(frames[0], stocked, K, diversity=0, max_slates="stock"))
    quotas = np.where(np.arange(ITEMS) < 50, np.arange(ITEMS), USERS)
    assert (SHOP.counts(found) <= quotas).all()
    assert SHOP.hits(found) > 0.99 * SHOP.optimum(K, list(map(np.zeros, quotas)))


def test_limits_that_cannot_be_met_say_why(spark, frames):
    with pytest.raises(Exception, match=r"have 2,000 places.*60 items.*fill only 1,200"):
        diversify(*frames, K, diversity=0, max_share=0.05).collect()
    pins = spark.createDataFrame([(7,)], "item_id long")
    with pytest.raises(Exception, match=r"item 7 is pinned for 400 of 400 users.*in 200 slates"):
        diversify(*frames, K, diversity=0, max_share=0.5, pins=pins).collect()
    with pytest.raises(InputError, match="propensities cannot be known under max_share"):
        diversify(*frames, mode="sample", propensities=True, max_share=0.5)


def test_a_holdout_gets_top_k_under_the_hard_rules_alone(frames):
    rules = {"eligible": "item_id >= 10", "boosts": {"shelf = 0": 3}}
    settings = {"mode": "sample", "propensities": True, "seed": 5}
    rows = diversify(*frames, K, holdout=0.25, **rules, **settings).toPandas()
    held = rows[rows.arm == "holdout"].sort_values(["user_id", "rank"])
    users = held.user_id.unique()
    assert set(rows.arm) == {"holdout", "treatment"}
    assert 70 < len(users) < 130
    assert (
        held.item_id.tolist()
        == (10 + np.argsort(-SHOP.chances[users, 10:])[:, :K]).ravel().tolist()
    )
    assert (held.propensity == 1).all()
    larger = diversify(*frames, K, diversity=0.5, holdout=0.5, max_share=0.15).toPandas()
    assert set(users) < set(larger.user_id[larger.arm == "holdout"])
    assert larger.item_id.value_counts().max() == 60


def test_own_scores_are_calibrated_on_what_followed_earlier_ones(spark, frames):
    scores = frames[0].withColumn("score", F.transform("score", lambda p: 100 * F.log(p)))
    hit = np.random.default_rng(1).random((USERS, ITEMS)) < SHOP.chances
    hits = spark.createDataFrame(pd.DataFrame(np.argwhere(hit), columns=["user_id", "item_id"]))
    found = as_array(diversify(scores, frames[1], K, max_loss=0.1, calibration=(scores, hits)))
    assert SHOP.loss(found) == pytest.approx(0.1, abs=0.025)
    with pytest.raises(InputError, match="only 3 of the earlier candidates became hits"):
        diversify(scores, frames[1], K, calibration=(scores, hits.limit(3)))
    with pytest.raises(InputError, match="max_loss needs scores that are probabilities"):
        diversify(scores, frames[1], K, max_loss=0.1)


def test_fallback_scores_are_not_taken_for_declared_probabilities(frames):
    cold = F.col("user_id") < 50
    counts = F.when(cold, F.transform("score", lambda p: 1000 * p)).otherwise(F.col("score"))
    mixed = frames[0].withColumns({"score": counts, "fallback": cold})
    found = as_array(diversify(mixed, frames[1], K, probabilities=True))
    assert (found[:50] == select(SHOP.tags, SHOP.candidates[:50], SHOP.chances[:50], K)).all()
    warm = Shop(USERS, ITEMS)
    warm.chances = warm.chances[50:]
    assert 0.049 <= warm.loss(found[50:]) <= 0.05


def test_the_column_function_takes_the_rules_of_the_items(frames):
    candidates, items = frames[0].withMetadata("score", {PROBABILITY: False}), frames[1]
    rules = {"caps": {"shelf": 1}, "eligible": "item_id > 9", "k": 3000}
    slate = slate_udf(items, **rules)("user_id", "item_id", "score")
    found = [row[0] for row in candidates.orderBy("user_id").select(slate).collect()]
    assert found == as_array(diversify(candidates, items, **rules)).tolist()
    with pytest.raises(InputError, match="max_share needs diversify"):
        slate_udf(items, max_share=0.1)
