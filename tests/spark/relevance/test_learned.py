"""The learned ranker on DataFrames."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from dppspark.spark import generate_candidates, recommend
from tests.relevance.logs import by_taste

RUN_DATE = date(2024, 3, 1)
SETTINGS = {"run_date": RUN_DATE, "tags": "kind", "components": ["relevance"], "per_user": 30}


def tables(spark, events, kinds):
    time = pd.Timestamp(RUN_DATE) + pd.to_timedelta(events.day - 60, "D")
    rows = pd.DataFrame({"user_id": events.user, "item_id": events.item, "time": time})
    items = pd.DataFrame({"item_id": range(len(kinds)), "kind": kinds.astype(str)})
    return spark.createDataFrame(rows), spark.createDataFrame(items)


def by_user(rows):
    return {row.user_id: row[1:] for row in rows.collect()}


def test_later_events_partitions_the_cluster_and_mapped_files_change_no_bit(
    spark, monkeypatch, configured
):
    events, kinds = by_taste(users=200, kinds=4)
    kinds = np.append(kinds, [0, 1])
    expected = by_user(generate_candidates(*tables(spark, events, kinds), lists=True, **SETTINGS))

    later = events.assign(day=events.day + 60, item=121 - events.item)
    changed = pd.concat([events, later]).sample(frac=1, random_state=0)
    monkeypatch.setattr("dppspark.spark.relevance.event_log.SMALL_LOG", 0)
    monkeypatch.setattr("dppspark.relevance.cooccurrence._parts", lambda past: 3)
    monkeypatch.setattr("dppspark.spark.relevance.histories._SORTED_ROWS", 200)
    monkeypatch.setattr("dppspark.spark.slates.mapped._IN_MEMORY_BYTES", 500)
    with configured({"spark.sql.shuffle.partitions": 3, "spark.dppspark.broadcastMiB": 0}):
        found = by_user(generate_candidates(*tables(spark, changed, kinds), lists=True, **SETTINGS))
    assert found == expected
    assert len(found) == 200


@pytest.mark.parametrize("ordered", [True, False])
def test_a_history_with_no_times_is_accepted_as_it_is(spark, ordered):
    rng = np.random.default_rng(0)
    starts = np.arange(300) % 5 * 20 + rng.integers(12, size=300)
    lists = [(user, list(range(start, start + 4))) for user, start in enumerate(starts.tolist())]
    events = spark.createDataFrame(lists, "user_id long, item_id array<long>")
    events = events if ordered else events.selectExpr("user_id", "explode(item_id) AS item_id")
    slates = recommend(events, k=1, diversity=0, components=["relevance"]).toPandas()
    firsts = slates.sort_values("user_id").item_id.to_numpy()
    assert (firsts // 20 == starts // 20).mean() > 0.9
    assert not ordered or (firsts == starts + 4).mean() > 0.85
