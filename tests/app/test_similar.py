"""Similar items, in a shop whose baskets are recipes and whose aisles cut across them."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality

from dppspark import InputError
from dppspark.app.commands import check, similar
from dppspark.spark import similar_items
from tests.app.inputs.library import config_for

DAY = date(2024, 5, 1)
RECIPES, AISLES = 12, 5  # item i is in the recipe i // AISLES and the aisle i % AISLES
BAG, NEW = RECIPES * AISLES, RECIPES * AISLES + 1  # in most baskets; never sold


@pytest.fixture(scope="module")
def tables():
    rng, lines = np.random.default_rng(0), []
    for basket in range(1500):
        items = rng.integers(RECIPES) * AISLES + rng.permutation(AISLES)[:3]
        time = pd.Timestamp(DAY) - pd.Timedelta(hours=1 + basket)
        lines += [(basket % 70, basket, item, time) for item in [*items, *[BAG] * (basket % 2)]]
    events = pd.DataFrame(lines, columns=["user_id", "basket", "item_id", "time"])
    names = [f"aisle{i % AISLES} brand{i}" for i in range(BAG)] + ["bag", "aisle2 brand7 large"]
    items = pd.DataFrame({"item_id": range(len(names)), "name": names})
    return {"events": events.astype({"time": "datetime64[us]"}), "items": items}


@pytest.fixture(scope="module")
def frames(spark, tables):
    return [spark.createDataFrame(table) for table in tables.values()]


def by_anchor(rows):
    found = rows.toPandas().sort_values("rank").groupby("anchor_id").item_id.agg(list).to_dict()
    rows.unpersist()
    return found


@pytest.mark.parametrize(
    "baskets", [{"basket": "basket"}, {"basket": "time"}, {"session_minutes": 10}]
)
def test_an_item_goes_with_the_rest_of_its_recipe(frames, baskets):
    slates = by_anchor(similar_items(*frames, 4, DAY, text="name", kind="goes_with", **baskets))
    for anchor in range(BAG):
        first = anchor // AISLES * AISLES
        assert set(slates[anchor]) == set(range(first, first + AISLES)) - {anchor}
    assert len(set(slates[NEW]) & {5, 6, 8, 9}) >= 3  # as its look-alike, item 7, does


@pytest.mark.parametrize("with_events", [True, False])
def test_an_item_is_like_those_of_its_aisle(frames, with_events):
    events, items = frames
    slates = by_anchor(similar_items(events if with_events else None, items, 4, DAY, text="name"))
    assert sorted(slates) == list(range(NEW + 1))
    same = [item % AISLES == anchor % AISLES for anchor in range(BAG) for item in slates[anchor]]
    assert np.mean(same) > (0.5 if with_events else 0.9)
    assert all(anchor not in slate for anchor, slate in slates.items())
    assert (slates[NEW][0], slates[7][0]) == (7, NEW)


def test_anchors_past_max_items_leave_the_others_their_own_slates(frames):
    slates = by_anchor(
        similar_items(
            *frames, 4, DAY, text="name", kind="goes_with", basket="basket", max_items=BAG + 1
        )
    )
    assert not slates.get(NEW)
    assert all(NEW not in slate for slate in slates.values())
    for anchor in range(BAG):
        assert {item // AISLES for item in slates[anchor]} == {anchor // AISLES}


def test_the_command_publishes_the_same_rows_under_the_rules(spark, tmp_path, tables, frames):
    config = config_for(
        tmp_path,
        tables,
        items={"text": "name"},
        rules={"eligible": "item_id % 7 > 0", "exclude_items": [1]},
        similar={"k": 3, "kind": "goes_with", "basket": "basket"},
        output={"path": str(tmp_path / "out")},
    )
    assert similar.run(spark, config, DAY).slates.slates == NEW + 1
    published = spark.read.parquet(str(tmp_path / "out_similar")).drop("run_date")
    assert published.where("item_id % 7 = 0 OR item_id = 1").isEmpty()

    rules = {"eligible": "item_id % 7 > 0", "exclude": spark.sql("SELECT 1L AS item_id")}
    rows = similar_items(*frames, 3, DAY, text="name", kind="goes_with", basket="basket", **rules)
    assert_df_equality(rows, published, ignore_row_order=True, ignore_nullable=True)


def test_baskets_need_no_user_and_no_run_date(spark, tmp_path, tables):
    config = config_for(
        tmp_path,
        tables | {"events": tables["events"].drop(columns="user_id")},
        items={"text": "name"},
        similar={"kind": "goes_with", "basket": "basket", "output": {"path": f"{tmp_path}/out"}},
    )
    assert "1,000 rows read" in check.run(spark, config, None).checks["events"]
    summary = similar.run(spark, config, None)
    assert (summary.run_date, summary.slates.slates) == (DAY, NEW + 1)
    recorded = json.loads(Path(summary.record).read_text())["summary"]
    assert list(recorded["seconds"]) == ["read", "choose slates"]


def test_companions_need_events(frames):
    with pytest.raises(InputError, match="needs events"):
        similar_items(None, frames[1], text="name", kind="goes_with")
