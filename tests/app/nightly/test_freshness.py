from datetime import timedelta

from dppspark.app.commands import slates
from tests.app.nightly.shop import DAY, published, shop_config, write_shop

DAYS = [DAY + timedelta(days) for days in range(4)]


def test_items_rest_for_the_cooldown_and_a_middle_date_is_reproduced(spark, tmp_path):
    write_shop(tmp_path)
    pinned = {"pin_items": [{"item": 23, "position": 3}]}
    config = shop_config(tmp_path, freshness={"cooldown_days": 2}, rules=pinned)
    churn = [slates.run(spark, config, day).slates.churn for day in DAYS]
    slates.run(spark, config, DAYS[1])
    expected = [[0, 4, 23], [1, 5, 23], [2, 6, 23], [0, 4, 23]]
    assert [published(tmp_path, day)[1] for day in DAYS] == expected
    assert churn == [None, 2 / 3, 2 / 3, 2 / 3]


def test_repulsion_moves_a_slate_away_from_the_kinds_just_shown(spark, tmp_path):
    write_shop(tmp_path)
    config = shop_config(tmp_path, freshness={"repulsion": 0.99}, slates={"diversity": 0.5})
    for day in DAYS[:2]:
        slates.run(spark, config, day)
    assert [published(tmp_path, day)[1] for day in DAYS[:2]] == [[0, 4, 8], [12, 16, 20]]
