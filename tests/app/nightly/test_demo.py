from pathlib import Path

import pandas as pd
import pytest

from dppspark import InputError
from dppspark.app.commands import demo
from dppspark.app.demo.site import RUN_DATE, create_site
from tests.app.nightly.shop import printed, published


def test_the_demo_publishes_slates_that_cover_more_stories_than_top_k(spark, tmp_path):
    summary = demo.run(spark, demo.demo_config(tmp_path), None)
    articles = pd.read_parquet(tmp_path / "articles.parquet").set_index("item_id")
    slates, gained = published(tmp_path, RUN_DATE), 0
    assert len(slates) == pd.read_parquet(tmp_path / "clicks.parquet").user_id.nunique()
    for example in summary.examples:
        slate, top_k = slates[int(example.reasons.user)], map(int, example.reasons.top_k)
        assert [int(pick.item) for pick in example.reasons.slate] == slate
        assert articles.title[slate[0]] in printed(summary)
        gained += articles.story[slate].nunique() - articles.story[list(top_k)].nunique()
    assert gained > 0
    assert "generated" in printed(summary)
    assert "<svg" in Path(summary.report).read_text()


def test_the_site_is_the_same_each_time(tmp_path):
    create_site(tmp_path)
    first = pd.read_parquet(tmp_path / "clicks.parquet")
    create_site(tmp_path)
    assert first.equals(pd.read_parquet(tmp_path / "clicks.parquet"))


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "clicks.parquet").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        create_site(tmp_path)
    assert (tmp_path / "clicks.parquet").read_text() == "mine"
