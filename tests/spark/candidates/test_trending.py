import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dppspark.spark.candidates.history import DAY
from dppspark.spark.candidates.trending import Activity, Trend


def trend_of(spark, items, days, **settings):
    times = (days * DAY).astype(int)
    trend = Trend(int(times.min()), int(times.max()), **settings)
    likes = spark.createDataFrame(pd.DataFrame({"key": items, "time": times, "strength": 1.0}))
    activity = Activity.collect(trend.activity(likes.selectExpr("array(struct(*)) AS history")))
    return trend.scores(activity.users, activity.counts)


def test_a_user_counts_half_after_one_half_life(spark):
    items, days = np.array([0, 1, 1, 2]), np.array([10, 8, 6, 0.0])
    scores, _ = trend_of(spark, items, days, half_lives=(2.0,))
    recent = np.array([1, 0.5 + 0.25, 1 / 32])
    assert_allclose(scores, recent + 0.02 * recent.sum() * np.array([1, 2, 1]) / 4, rtol=1e-5)


@pytest.mark.parametrize("news", [True, False])
def test_the_half_life_follows_how_fast_items_age(spark, news):
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 40, 3000)
    items = (
        (days * 4 - rng.exponential(2, 3000)).astype(int) if news else rng.integers(30, size=3000)
    )
    _, half_life = trend_of(spark, items, days)
    assert half_life <= 0.25 if news else half_life >= 9
