import numpy as np
import pandas as pd
import pytest

from dppspark import InputError
from dppspark.spark import diversify
from dppspark.spark.slates.rules import Rules
from tests.app.inputs import library
from tests.app.inputs.library import (
    CRITIC,
    READERS,
    SHARED,
    SWITCHER,
    by_user,
    config_for,
    counts_of,
    pool_of,
    shelf,
)

NEWCOMER = 2000
SETTINGS = {
    "per_user": 60,
    "profiles": 2,
    "short_term_half_life_days": 2,
    "als": {"rank": 4},
}
TRENDING = {"components": ["trending"], "per_user": 10}


def best(row, component, count=10):
    return [row.item_id[n] for n in np.argsort(row[component])[::-1][:count]]


def shelves(books):
    return set(map(shelf, books))


def config_with(folder, events):
    pd.DataFrame({"user_id": [NEWCOMER, 0, None]}, dtype="Int64").to_parquet(folder / "users")
    users = {"path": str(folder / "users"), "format": "parquet"}
    return config_for(folder, {"events": events}, candidates={**SETTINGS, "users": users})


@pytest.fixture(scope="module")
def run(spark, tmp_path_factory):
    """The candidates, counts and learned features of a run with no item table."""
    config = config_with(tmp_path_factory.mktemp("library"), library.loans())
    with pool_of(spark, config) as pool:
        return by_user(pool.candidates()), counts_of(pool), pool.items.toPandas()


def test_every_known_user_gets_unseen_candidates_scored_by_every_component(run):
    rows, counts, _ = run
    seen = library.loans().groupby("user_id").item_id.agg(set)
    assert set(rows) == {*seen.index, NEWCOMER}
    assert (counts.users, counts.items) == (len(rows), library.BOOKS)
    for user, row in rows.items():
        assert len(set(row.item_id) - seen.get(user, set())) == 60
        assert np.isfinite(row[2:-1]).sum(axis=1).tolist() == [60] * 6


def test_long_term_interest_finds_each_readers_shelf(run):
    assert all(shelves(best(run[0][r], "long_term")) == {r % 4} for r in range(READERS))


def test_short_term_interest_follows_a_change_of_taste(run):
    row = run[0][SWITCHER]
    assert (shelves(best(row, "long_term")), shelves(best(row, "short_term"))) == ({0}, {1})


def test_each_person_on_a_shared_account_gets_a_component(run):
    row = run[0][SHARED]
    assert (shelves(best(row, "profile_1")), shelves(best(row, "profile_2"))) == ({2}, {3})


def test_users_with_no_likes_get_trending_items_marked_as_fallback(run):
    rows = run[0]
    assert {user for user, row in rows.items() if row.fallback} == {CRITIC, NEWCOMER}
    assert best(rows[NEWCOMER], "long_term") == best(rows[NEWCOMER], "trending")


def test_learned_features_put_a_shelf_together(run):
    items = run[2]
    vectors = np.stack(items.features)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    same = np.equal.outer(*[items.item_id.map(shelf).to_numpy()] * 2)
    assert (vectors @ vectors.T)[same].min() > 0.8 > (vectors @ vectors.T)[~same].max()


def test_order_partitioning_id_types_and_later_events_change_no_bit(
    spark, tmp_path, run, configured
):
    loans = library.loans()
    later = loans.assign(time=loans.time + 31 * 86_400, item_id=loans.item_id + 3)
    events = pd.concat([loans, later]).sample(frac=1, random_state=0)
    config = config_with(tmp_path, events.astype({"user_id": str, "item_id": str}))
    changes = {"spark.sql.shuffle.partitions": 7, "spark.sql.execution.arrow.maxRecordsPerBatch": 7}
    with configured(changes), pool_of(spark, config) as pool:
        rows = pool.candidates().collect()
        assert counts_of(pool).later_events == len(later)
    found = {int(row.user_id): ([*map(int, row.item_id)], row[2:]) for row in rows}
    assert found == {user: (row.item_id, row[2:]) for user, row in run[0].items()}


def test_one_user_and_given_pairs_get_the_scores_of_the_full_run(spark, tmp_path, run):
    full = run[0][SHARED]
    wanted = [
        (SHARED, full.item_id[0]),
        (SHARED, full.item_id[0]),
        (SHARED, 80),
        (SHARED, 999),
        (1, 2),
    ]
    pairs = spark.createDataFrame(wanted, "user_id long, item_id long")
    user = spark.createDataFrame([(str(SHARED),)], "user_id string")
    config = config_with(tmp_path, library.loans())
    with pool_of(spark, config) as pool:
        (row,) = pool.candidates(user, pairs).collect()
    assert sorted(row.item_id) == sorted([80, full.item_id[0]])
    assert row.long_term[row.item_id.index(full.item_id[0])] == full.long_term[0]


def test_rules_act_before_the_lists_are_cut(spark, tmp_path):
    new = pd.DataFrame({"item_id": range(160, 170), "shelf": [f"s0|new{n}" for n in range(10)]})
    tables = {"events": library.loans(), "items": pd.concat([library.books()[1:], new])}
    config = config_for(tmp_path, tables, items={"tags": "shelf"}, candidates=TRENDING)
    cooldown = spark.createDataFrame(
        [(0, book) for book in range(40, 80)], "user_id int, item_id int"
    )
    banned = spark.createDataFrame([(str(book),) for book in range(80, 119)], "item_id string")
    caps = {config.items.cap_column("shelf"): 5}
    rules = Rules(exclude=[cooldown, banned], eligible="shelf != 's3'", caps=caps)
    with pool_of(spark, config, rules) as pool:
        rows = by_user(pool.candidates())
        assert counts_of(pool).item_notes == {"in the events but not the item table": 1}
        slates = diversify(pool.candidates(), pool.items, 11, ["trending"], caps=caps).toPandas()
    offered = {book for row in rows.values() for book in row.item_id}
    assert not offered & {0, *range(80, 119), *range(120, 160)}
    assert not set(rows[0].item_id) & set(range(40, 80))
    sizes = slates.groupby("user_id").size()
    assert (sizes[0], sizes[1], sizes[3]) == (6, 11, 11)


def test_past_the_limits_the_busiest_items_and_a_sample_of_users_are_used(spark, tmp_path):
    als = {**SETTINGS["als"], "max_events": 1500}
    settings = {"max_items": 120, "per_user": 150, "als": als, "exclude_seen": False}
    settings["components"] = ["long_term", "trending"]
    config = config_for(tmp_path, {"events": library.loans()}, candidates=settings)
    with pool_of(spark, config) as pool:
        rows = by_user(pool.candidates())
        notes = pool.model.left_out
    places = "in the events", "to offer"
    assert notes == {f"{place} left out by candidates.max_items": 40 for place in places}
    assert {len(row.item_id) for row in rows.values()} == {120}
    assert all(shelves(best(rows[r], "long_term")) == {r % 4} for r in range(READERS))


def test_too_many_items_are_refused_unless_the_limit_is_the_users(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("dppspark.spark.relevance.event_log.MAX_ITEMS", 159)
    config = config_for(tmp_path, {"events": library.loans()})
    refused = pytest.raises(InputError, match="160 items in the events, past the limit of 159")
    with refused, pool_of(spark, config) as pool:
        pool.candidates().collect()


def test_seen_items_can_stay_and_new_items_come_last(spark, tmp_path):
    events = pd.DataFrame({"user_id": [1, 2, 2], "item_id": [5, 5, 6], "time": 1_700_000_000})
    tables = {"events": events, "items": library.books()}
    settings = {**TRENDING, "exclude_seen": False}
    config = config_for(tmp_path, tables, items={"tags": "shelf"}, candidates=settings)
    with pool_of(spark, config) as pool:
        row = by_user(pool.candidates())[2]
    assert (row.item_id[:2], len(row.item_id)) == ([5, 6], 10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": 1_800_000_000}, r"no usable event before 2024-03-01 \(on or after the run date"),
        ({"value": 0}, "no event shows interest"),
        ({"item_id": 900}, "no item of the events is in the item table.* 900, and the table 0"),
    ],
)
def test_useless_events_are_refused(spark, tmp_path, change, message):
    tables = {"events": library.loans().assign(**change), "items": library.books()}
    settings = {} if "value" in change else TRENDING
    config = config_for(tmp_path, tables, items={"tags": "shelf"}, candidates=settings)
    with pytest.raises(InputError, match=message), pool_of(spark, config) as pool:
        pool.candidates().collect()
