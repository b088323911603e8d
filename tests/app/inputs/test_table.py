import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pydantic import ValidationError

from dppspark import InputError
from dppspark.app.commands import mondrian_fit
from dppspark.app.config.candidates import CandidatesSection
from dppspark.spark.slates.rules import Columns
from tests.app.inputs import library
from tests.app.inputs.library import TODAY, config_for, counts_of, pool_of

LONG = pd.DataFrame({"user_id": "a", "item_id": [1, 2, 3], "ranker": [0.5, 0.25, 2.0]})
EVENTS = pd.DataFrame({"user_id": [*"aabcc"], "item_id": [*"19889"], "time": 1_700_000_000})


@pytest.mark.parametrize("lists", [False, True])
def test_users_missing_from_the_table_fall_back_on_trending(spark, tmp_path, lists):
    table = LONG.groupby("user_id", as_index=False).agg(list) if lists else LONG
    if lists:
        table.loc[1] = ["b", [], []]
    tables = {"candidates": table, "events": EVENTS, "items": library.books()}
    settings = {"scores": "ranker", "per_user": 1}
    config = config_for(tmp_path, tables, items={"tags": "shelf"}, candidates=settings)
    with pool_of(spark, config) as pool:
        rows = pool.candidates().toPandas().explode(["item_id", "ranker"])
        seen = [("a", 1), ("a", 9), ("b", 8), ("c", 8), ("c", 9)]
        expected = spark.createDataFrame(seen, "user_id string, item_id long")
        assert_df_equality(
            pool.request.rules.tables("exclude", Columns(), False)[0],
            expected,
            ignore_row_order=True,
            ignore_nullable=True,
        )
        assert (pool.request.scores, counts_of(pool).users) == (("ranker",), 3)
    assert rows[~rows.fallback].iloc[:, :3].to_numpy().tolist() == LONG.to_numpy().tolist()
    assert rows[rows.fallback].set_index("user_id").item_id.to_dict() == {"b": 9, "c": 1}


def test_a_model_scores_each_pair_from_a_score_and_an_item_column(spark, tmp_path):
    rng = np.random.default_rng(0)
    known = pd.DataFrame({"ranker": rng.uniform(0, 2, 600), "pages": rng.uniform(0, 4, 600)})
    known.assign(label=known.ranker + known.pages).to_parquet(tmp_path / "known.parquet")
    model = {"path": str(tmp_path / "model")}
    config = config_for(
        tmp_path,
        {
            "candidates": LONG.groupby("user_id", as_index=False).agg(list),
            "items": pd.DataFrame({"item_id": [1, 2, 3], "pages": [3.0, 1.0, 0.5]}),
        },
        items={"numeric": "pages"},
        candidates={"scores": "ranker", "models": {"fitted": model}},
        mondrian={
            "label": "label",
            "data": {"path": str(tmp_path / "known.parquet")},
            "model": model,
        },
    )
    mondrian_fit.run(spark, config, TODAY)
    with pool_of(spark, config) as pool:
        scores = {row.item_id: row.fitted for row in pool.candidates().collect()}
    assert scores == pytest.approx({1: 3.5, 2: 1.25, 3: 2.5}, abs=0.2)


def test_a_table_needs_events_or_features(spark, tmp_path):
    config = config_for(tmp_path, {"candidates": LONG}, candidates={"scores": "ranker"})
    with (
        pytest.raises(InputError, match="nothing says which items are alike"),
        pool_of(spark, config),
    ):
        pass


def test_a_misspelt_score_is_named(spark, tmp_path):
    tables = {"candidates": LONG, "events": EVENTS}
    config = config_for(tmp_path, tables, candidates={"scores": "rankre"})
    with (
        pytest.raises(InputError, match=r"no column 'rankre' \(did you mean 'ranker'"),
        pool_of(spark, config),
    ):
        pass


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"scores": ["mine"]}, "scores applies to a table"),
        ({"path": "x", "profiles": 2}, "profiles applies to generated candidates"),
        ({"models": {"trending": {"path": "x"}}}, "'trending' is already in use"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(section, message):
    with pytest.raises(ValidationError, match=message):
        CandidatesSection.model_validate(section)


def test_default_weights_sum_to_one_and_profiles_share_the_long_term_weight():
    weights = CandidatesSection(profiles=2).default_weights
    assert weights == pytest.approx([0, 0.2, 0.2, 0, 0.3, 0.3])
    assert CandidatesSection(components=["diversity"]).default_weights == (1,)
    assert CandidatesSection(path="x", scores=["a", "b"]).default_weights == (0.5, 0.5)
