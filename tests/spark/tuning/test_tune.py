"""`tune` against slates that are really served, and against planted tastes."""

import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from dppspark import select
from dppspark.errors import InputError
from dppspark.slates.spec import SlateSpec
from dppspark.spark import baselines, diversify, evaluate, tune
from dppspark.spark.slates.request import PROBABILITY, SlateRequest
from dppspark.spark.tuning.grid import points_to_try
from dppspark.spark.tuning.run import tuning_run
from dppspark.spark.tuning.search import Search
from dppspark.spark.tuning.tally import small_batches
from dppspark.spark.tuning.window import Window

K = 4
PRECISE = {"objective": "precision", "diversity": 0.1, "grid_steps": 4}


def tuned(shop, **options):
    frames = {"candidates": shop.candidates, "items": shop.items, "feedback": shop.feedback}
    return tune(**{**frames, "k": K, "scores": shop.names, **options})


def run(shop, settings, search):
    request = SlateRequest.of(**vars(settings), scores=shop.names)
    with tuning_run(Window(shop.candidates, shop.items, shop.feedback, request), search) as result:
        return result


def served(shop, points, point, mode="greedy", seed=0):
    everything = np.tile(np.arange(len(shop.features)), (len(shop.scores), 1))
    options = {"weights": points.weights[point], "blend": points.blend[point]}
    diversity = points.diversity[point]
    return select(shop.features, everything, shop.scores, K, diversity, mode, seed, **options)


def favourites(weights, users):
    """Return the component that each user's weights favour, after falling back to the global."""
    rows = {row.user_id: np.argmax(row.weights) for row in weights.collect()}
    return np.array([rows.get(user, rows[None]) for user in range(users)])


@pytest.fixture(scope="module")
def personal(divided):
    return tuned(divided, **PRECISE)


def test_greedy_points_score_the_slates_that_are_served(divided):
    search = Search(
        diversities=[0.3, 0.7], blends=["kernel", "eigen"], grid_steps=2, level="global"
    )
    result = run(divided, SlateSpec(K), search)
    curve = result.curve
    slates = [served(divided, curve.points, point) for point in range(len(curve.points))]
    assert (result.users, result.clicks, len(slates)) == (240, 240 * 8, 2 * 2 * 3 + 3)
    assert curve.precision == pytest.approx([divided.precision(each) for each in slates])
    assert curve.redundancy == pytest.approx([divided.redundancy(s) for s in slates], abs=1e-5)


def test_sampled_points_score_the_expected_precision(divided):
    blends = ["mixture", "kernel", "eigen"]
    search = Search("precision", diversities=[0.3], blends=blends, grid_steps=2, level="global")
    curve = run(divided, SlateSpec(K, mode="sample"), search).curve
    for point in np.flatnonzero(curve.points.weights[:, 0] == 0.5):
        draws = [served(divided, curve.points, point, "sample", seed) for seed in range(6)]
        simulated = np.mean([divided.precision(slates) for slates in draws])
        assert curve.precision[point] == pytest.approx(simulated, abs=0.025)


def test_the_default_objective_buys_diversity_within_its_budget(divided):
    weights = tuned(divided, max_loss=0.15, level="global")
    lineup = baselines(divided.candidates, divided.items, K, divided.names, weights, families=[])
    (row,) = weights.collect()
    assert row.blend == "soft"
    ranked = np.argsort(-divided.scores @ row.top_k_weights)[:, :K]
    ours = evaluate(lineup, divided.feedback, divided.items, K).metrics["Your slates"]
    assert 0.85 <= ours["precision"].value / divided.precision(ranked) < 0.97
    assert ours["redundancy"].value < 0.8 * divided.redundancy(ranked)


def test_weights_tuned_for_another_blend_are_refused(spark, divided):
    columns = "user_id long, weights array<double>, diversity double, blend string"
    weights = spark.createDataFrame([(None, [0.5, 0.5], 0.6, "soft")], columns)
    with pytest.raises(InputError, match="for blend 'soft', not 'kernel'"):
        diversify(divided.candidates, divided.items, K, divided.names, weights, "kernel")


@pytest.mark.parametrize("method", ["grid", "spsa"])
def test_a_constant_component_has_no_weight_where_scores_are_summed(method):
    blends = ["soft", "kernel"] if method == "grid" else ["soft"]
    search = Search(blends=blends, method=method)
    points = points_to_try(lambda tried: tried.weights[:, 0], 3, SlateSpec(K), search, constant=1)
    summed = (points.blend == "soft") | (points.diversity == 0)
    assert points.weights.sum(axis=1) == pytest.approx(1)
    assert not points.weights[summed, 1].any()
    assert points.weights[~summed, 1].any() == (method == "grid")


def test_a_large_search_bounds_its_batches_and_then_restores_the_setting(spark):
    key = "spark.sql.execution.arrow.maxRecordsPerBatch"
    before = spark.conf.get(key)
    with small_batches(spark, 10_000):
        assert 100 < int(spark.conf.get(key)) * 12 * 10_000 <= 64 * 2**20
    assert spark.conf.get(key) == before


def test_too_many_segments_for_the_search_are_refused(spark, divided):
    segments = spark.range(2001).selectExpr("id AS user_id", "id AS segment")
    with pytest.raises(InputError, match="there are 2,001"):
        tuned(divided, segments=segments)
    with pytest.raises(InputError, match="2,000 segments times 1,313 settings"):
        tuned(divided, segments=segments.where("id > 0"), grid_steps=100)


def test_users_get_the_component_that_they_follow(divided, personal):
    assert np.mean(favourites(personal, 240) == divided.follows) > 0.8  # global weights: 2 in 3
    assert {row.level for row in personal.collect()} == {"global", "user"}


def test_diversify_serves_each_users_weights(divided, personal):
    rows = {row.user_id: row.weights for row in personal.collect()}
    slates = diversify(divided.candidates, divided.items, K, divided.names, personal)
    found = np.array(slates.orderBy("user_id", "rank").select("item_id").collect()).reshape(-1, K)
    for user in range(12):
        weights = rows.get(user, rows[None])
        expected = select(
            divided.features, [np.arange(40)], divided.scores[[user]], K, 0.1, weights=weights
        )
        assert found[user].tolist() == expected[0].tolist()


def test_users_who_are_all_alike_get_no_weights_of_their_own(make_shop):
    (row,) = tuned(make_shop([1] * 200), **PRECISE).collect()
    assert (row.user_id, row.level, np.argmax(row.weights)) == (None, "global", 1)


def test_a_user_without_feedback_gets_their_segments_weights(spark, divided):
    segments = spark.range(240).select(
        F.col("id").cast("string").alias("user_id"), (F.col("id") % 3).alias("segment")
    )
    feedback = divided.feedback.where("user_id < 180")
    weights = tuned(divided, feedback=feedback, segments=segments, level="segment", **PRECISE)
    assert (favourites(weights, 240) == divided.follows).all()


def test_users_are_shrunk_toward_their_segment(spark, divided):
    """Segments 0 and 2 are pure. Segment 1 follows the first component, but for six strays."""
    strays = "id % 3 = 2 AND id < 18"
    segments = spark.range(240).selectExpr("id AS user_id", f"if({strays}, 1, id % 3) AS segment")
    weights = tuned(divided, segments=segments, shrinkage=4, **PRECISE)
    levels = {row.user_id: row.level for row in weights.collect()}
    assert len(levels) == weights.count()
    assert sum(levels.get(user) == "user" for user in range(2, 18, 3)) >= 5
    assert "segment" in levels.values()
    assert np.mean(favourites(weights, 240) == divided.follows) > 0.95


def test_partitioning_order_batch_size_and_names_change_nothing(divided, personal, configured):
    with configured({"spark.sql.execution.arrow.maxRecordsPerBatch": 7}):
        other = tuned(
            divided,
            candidates=divided.candidates.withColumnRenamed("user_id", "u").repartition(7),
            feedback=divided.feedback.selectExpr("string(user_id) AS u", "item_id").sort(F.rand(0)),
            user_col="u",
            **PRECISE,
        )
    assert_df_equality(other.withColumnRenamed("u", "user_id"), personal, ignore_row_order=True)


def test_an_impression_log_scores_only_what_was_shown(make_shop):
    """With k items shown every slate holds them all, so precision is the click-through rate."""
    shop = make_shop([0] * 20)
    shop.feedback, clicks = shop.candidates.where(f"item_id < {K}"), shop.feedback
    shop.feedback = shop.feedback.selectExpr("user_id", "item_id", "item_id = 0 AS clicked")
    curve = run(shop, SlateSpec(K), Search(level="global", grid_steps=1)).curve
    shop.feedback = clicks
    assert curve.precision == pytest.approx(1 / K)


def test_a_taste_that_does_not_last_earns_no_weights(spark, make_shop):
    """Users swap components halfway, which only a split by time can see."""
    early, late = make_shop(np.arange(120) % 2), make_shop(1 - np.arange(120) % 2)
    feedback = early.feedback.withColumn("time", F.lit("2025-01-01").cast("date")).union(
        late.feedback.withColumn("time", F.lit("2025-01-07").cast("date"))
    )
    assert tuned(early, feedback=feedback, **PRECISE).count() == 1


def test_mmr_and_msd_are_tuned_like_the_rest(divided):
    search = Search(diversities=[0.3], blends=["mmr", "msd"], grid_steps=1, level="global")
    curve = run(divided, SlateSpec(K), search).curve
    slates = [served(divided, curve.points, point) for point in range(len(curve.points))]
    assert set(curve.points.blend[~curve.points.is_top_k]) == {"mmr", "msd"}
    assert curve.precision == pytest.approx([divided.precision(each) for each in slates])


def test_a_winner_that_fails_on_other_windows_gives_way_to_the_default(make_shop):
    now, before = make_shop([0] * 120), make_shop([1] * 120)
    options = {"objective": "precision", "grid_steps": 2, "level": "global"}
    (kept,) = tuned(now, validation=[(now.candidates, now.feedback)], **options).collect()
    (row,) = tuned(now, validation=[(before.candidates, before.feedback)], **options).collect()
    assert kept.weights == [1, 0]
    assert (row.weights, row.blend, row.diversity) == (
        [0.5, 0.5],
        "soft",
        SlateSpec().resolved_diversity,
    )


def test_with_a_probability_the_weights_are_tuned_and_the_budget_is_kept(make_shop):
    shop = make_shop([0] * 150)
    chances = shop.candidates.withColumn("s0", 1 / (1 + F.exp(3 - F.col("s0"))))
    chances = chances.withMetadata("s0", {PROBABILITY: True})
    weights = tuned(shop, candidates=chances, max_loss=0.1, grid_steps=2)
    (row,) = weights.collect()
    assert (row.weights, row.blend, row.diversity, row.max_loss) == ([1, 0], "soft", None, 0.1)
    direct = diversify(chances, shop.items, K, "s0", max_loss=0.1)
    served = diversify(chances, shop.items, K, shop.names, weights)
    assert_df_equality(served, direct, ignore_row_order=True)


def test_spsa_finds_the_planted_component_among_six(make_shop):
    shop = make_shop([4] * 60, components=6)
    (row,) = tuned(shop, objective="precision", diversity=0.5, level="global").collect()
    assert row.weights[4] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "precison"}, "did you mean 'precision'"),
        ({"blend": ["kernel", "eigne"]}, "did you mean 'eigen'"),
        ({"max_loss": 5}, "such as 0.05 for 5%"),
        ({"diversity": [0.5, 2]}, "from 0 to 1"),
        ({"grid_steps": 1500}, "19,513 settings per user"),
        ({"grid_steps": 5000}, "spsa"),
        ({"blend": "soft", "mode": "sample"}, 'needs mode = "greedy"'),
        ({"method": "spsa", "diversity": np.linspace(0, 1, 5000)}, "limit is 10,000"),
        ({"level": "segment"}, "needs segments"),
    ],
)
def test_mistakes_are_refused(divided, options, message):
    with pytest.raises(InputError, match=message):
        tuned(divided, **options)


def test_feedback_that_matches_nothing_is_refused(divided):
    strangers = divided.feedback.withColumn("user_id", F.col("user_id") + 1000)
    with pytest.raises(InputError, match="no user has both a click and candidates"):
        tuned(divided, feedback=strangers)
    elsewhere = divided.feedback.withColumn("item_id", F.col("item_id") + 1000)
    with pytest.raises(InputError, match="no slate holds any"):
        tuned(divided, feedback=elsewhere)
