"""Rules through `diversify`. The property tests of the rules themselves are in `tests/dpp`."""

from collections import Counter

import pytest
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, LongType, StructType

from dppspark import InputError
from dppspark.slates.spec import SlateSpec
from dppspark.spark import diversify
from dppspark.spark.slates.api import user_slates
from dppspark.spark.slates.rules import Rules
from dppspark.spark.slates.users import prepare_users
from tests.spark.slates.data import by_user
from tests.spark.slates.test_diversify import EXPECTED


@pytest.mark.parametrize(("blend", "mode"), [("kernel", "greedy"), ("eigen", "sample")])
def test_all_rules_together_broadcast_and_mapped(spark, candidates, items, blend, mode):
    seen = [(str(user), slate[0]) for user, slate in EXPECTED.items() if slate[0] not in (7, 11)]
    rules = {
        "exclude": [
            spark.createDataFrame([*seen, (None, 11)], "user_id string, item_id int"),
            spark.createDataFrame([(2,), (3,)], "item_id long"),
        ],
        "pins": [
            spark.createDataFrame([(7, 2), (10, 1)], "item_id long, position int"),
            spark.createDataFrame([(4, 11)], "user_id long, item_id long"),
        ],
        "repel": spark.createDataFrame([(1, 8), (1, 999)], "user_id long, item_id long"),
        "caps": {"category": 2},
        "eligible": "in_stock",
    }
    slates, mapped = (
        by_user(
            diversify(
                candidates,
                items,
                5,
                ["score", "other"],
                None,
                blend,
                mode,
                broadcast_bytes=most,
                **rules,
            )
        )
        for most in (None, 0)
    )
    assert slates == mapped
    assert slates[4][:2] == [11, 7]
    for user, slate in slates.items():
        assert len(set(slate)) == 5
        assert slate[1] == 7
        assert all(
            item % 5 and item not in (2, 3) and (str(user), item) not in seen for item in slate
        )
        assert max(Counter(item % 4 for item in slate).values()) <= 2


def test_rules_act_before_trimming(spark, items):
    ranked = items.select(F.lit(1).alias("user_id"), "item_id", (-F.col("item_id")).alias("score"))
    tagged = items.withColumn(
        "tags", F.array(F.when(F.col("item_id") < 50, "old"), F.col("item_id").cast("string"))
    )
    settings = SlateSpec(k=3, diversity=0, max_candidates=5)
    for rules, expected in (
        (Rules(exclude=ranked.where("item_id < 50")), [50, 51, 52]),
        (Rules(eligible=F.col("item_id") >= 50), [50, 51, 52]),
        (Rules(caps={"tags": 1}), [0, 50, 51]),
    ):
        (row,) = user_slates(ranked, tagged, settings, ["score"], rules=rules).collect()
        assert row.item_id == expected
        assert row.dropped_trimmed > 0


def test_an_impossible_slate_is_short_with_its_reason(candidates, items):
    for rules, reason in (
        (Rules(caps={"category": 1}), "caps"),
        (Rules(eligible="item_id < 3"), "exclusions"),
    ):
        slates = user_slates(candidates, items, SlateSpec(k=6), ["score"], rules=rules).collect()
        assert {row.short_reason for row in slates} == {reason}
        assert max(len(row.item_id) for row in slates) <= 4


def test_a_pin_that_is_no_candidate_does_not_hide_why_a_slate_is_short(spark, items):
    ranked = items.selectExpr("explode(array(1, 2)) AS user_id", "item_id", "1.0 AS score")
    ranked = ranked.where("item_id IN (0, 2) OR (item_id = 1 AND user_id = 1)")
    kinds = items.selectExpr("item_id", "features", "IF(item_id < 2, 'first', NULL) AS kind")
    rules = Rules(pins=spark.sql("SELECT 9L AS item_id"), caps={"kind": 1})
    slates = user_slates(ranked, kinds, SlateSpec(k=5), ["score"], rules=rules).collect()
    found = {row.user_id: (len(row.item_id), row.short_reason) for row in slates}
    assert found == {1: (3, "caps"), 2: (3, "few_candidates")}


@pytest.mark.parametrize("rule", ["exclude", "pins", "repel"])
def test_a_user_column_under_another_name_is_not_a_rule_for_everyone(candidates, items, rule):
    table = candidates.selectExpr("user_id AS customer_id", "item_id")
    with pytest.raises(InputError, match=f"{rule}: no column 'user_id' among customer_id"):
        diversify(candidates, items, **{rule: table})


@pytest.mark.parametrize("broadcast_bytes", [None, 0])
def test_a_shops_rules_hold_together(spark, items, broadcast_bytes):
    everything = spark.range(30).toDF("user_id").crossJoin(items.select("item_id"))
    scored = everything.selectExpr("*", "1 / (1 + item_id + user_id % 3) AS score")
    people = spark.range(28).selectExpr(
        "string(id) AS user_id", "id % 2 = 1 AS flagged", "id AS age"
    )
    slates = diversify(
        scored,
        items.selectExpr("*", "item_id % 7 = 6 AS private", "item_id >= 56 AS new"),
        k=7,
        max_candidates=7,
        broadcast_bytes=broadcast_bytes,
        users=people,
        eligible="not (user.flagged and category = 'c0') and (item_id != 1 or user.age >= 18)",
        exclude=spark.sql("SELECT 2 AS item_id"),
        caps={"category": {"c1": 1, "*": 3}},
        floors={"private": {True: 2}},
        boosts={"item_id = 39": 50},
        explore=1 / 7,
    )
    found = by_user(slates)
    for user, slate in found.items():
        used = Counter(item % 4 for item in slate)
        assert len(slate) == 7 and slate[0] == 39 and 2 not in slate  # noqa: PT018
        assert used[1] <= 1 and max(used.values()) <= 3  # noqa: PT018
        assert (0 in slate) == (used[0] > 0) == (user % 2 == 0 and user < 28)
        assert (1 in slate) <= (18 <= user < 28)
        assert sum(item % 7 == 6 for item in slate) >= 2
        assert sum(item >= 56 for item in slate) == 1
    assert len(found) == 30
    assert len({max(slate) for slate in found.values()}) >= 3


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"eligible": "user.flagged"}, "needs the table of users"),
        ({"boosts": {"promoted": 2}}, r"boosts\[0\] = 'promoted'"),
        ({"boosts": {"in_stock": 0}}, "must be above 0"),
        ({"explore": 0.1}, "new_items = 'new'"),
        ({"floors": {"category": 2}}, "needs a value"),
        ({"floors": {"category": {"c1": 11}}}, "but k is 10"),
        ({"floors": {"category": {"c1": 3}}, "caps": {"category": 2}}, "the cap allows 2"),
        ({"max_slates": "category"}, "is string, not numbers"),
    ],
)
def test_a_bad_rule_is_named(candidates, items, rules, message):
    with pytest.raises(InputError, match=message):
        diversify(candidates, items, **rules)


def test_eligibility_refuses_too_many_kinds_and_users_who_disagree(spark, candidates, items):
    rich = spark.range(400_000).selectExpr("id AS user_id", "id AS budget")
    with pytest.raises(InputError, match=r"400,001 kinds of user \(by budget\) and 60 of item"):
        diversify(candidates, items, users=rich, eligible=F.col("user.budget") > F.col("item_id"))
    twice = spark.range(2).selectExpr("3 AS user_id", "id AS budget")
    with pytest.raises(Exception, match="user 3 has rows that disagree"):
        diversify(candidates, items, users=twice, eligible="user.budget > 0").collect()


def test_a_group_of_users_is_one_batch(candidates, items, configured):
    users = prepare_users(candidates.limit(0), items, SlateSpec(), ["score"])
    users = users.transform(lambda frame: frame.withColumn("group", F.col("user_id") % 3))
    with configured({"spark.sql.execution.arrow.maxRecordsPerBatch": 3}):
        found = users.with_candidates(candidates).map_groups(
            lambda group: [
                [sorted(group.table["user_id"].to_pylist())],
                [len(group.batch.lists.rows)],
            ],
            StructType().add("users", ArrayType(LongType())).add("candidates", LongType()),
            3,
        )
        assert sorted(map(tuple, found.collect())) == [
            ([g, g + 3, g + 6, g + 9], 80) for g in range(3)
        ]


@pytest.mark.parametrize(("blend", "exact"), [("kernel", True), ("eigen", False)])
def test_propensities_come_as_columns(candidates, items, blend, exact):
    options = {"k": 4, "scores": ["score", "other"], "blend": blend, "mode": "sample"}
    slates = diversify(candidates, items, propensities=True, **options)
    assert all(
        0 < row.propensity <= 1 and row.propensity_exact == exact for row in slates.collect()
    )
    assert by_user(slates) == by_user(diversify(candidates, items, **options))
