"""The `tune` and `evaluate` commands, on the demo's generated site."""

import json
import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality

from dppspark.app.commands import evaluate, tune
from dppspark.app.config import Config
from dppspark.app.config.candidates import CandidatesSection
from dppspark.app.demo.site import RUN_DATE, write_site
from dppspark.app.weights import latest_weights, weights_table
from dppspark.errors import InputError
from tests.app.nightly.shop import printed

CUT_OFF = RUN_DATE - timedelta(7)
COMPONENTS = ["long_term", "short_term", "trending"]
MARKUP = "<script>alert(1)</script> $x^2$"


class Site:
    def __init__(self, folder):
        write_site(folder, readers=80)
        self.folder, self.clicks = folder, pd.read_parquet(folder / "clicks.parquet")
        articles = pd.read_parquet(folder / "articles.parquet")
        articles.assign(title=MARKUP + articles.title).to_parquet(folder / "articles.parquet")
        self.held_out = self.clicks.time >= pd.Timestamp(CUT_OFF, tz="UTC")

    def config(self, name, clicks, **sections):
        path = self.folder / f"{name}.parquet"
        clicks.to_parquet(path, coerce_timestamps="us")
        settings = {
            "events": {"path": str(path)},
            "items": {"path": str(self.folder / "articles.parquet"), "tags": "topics"},
            "candidates": {"components": COMPONENTS, "als": {"iterations": 2}},
            "tuning": {
                "windows": 1,
                "grid_steps": 2,
                "diversities": [0.5, 0.7],
                "min_hits": 10,
                "shrinkage": 4,
            },
            "output": {"path": str(self.folder / name / "slates")},
        }
        changed = {key: settings.get(key, {}) | value for key, value in sections.items()}
        return Config.model_validate(settings | changed)

    def with_future(self):
        """From the first instant of the run date, everyone and some strangers click on a few."""
        users = np.arange(1, 120).repeat(3)
        start = pd.Timestamp(RUN_DATE, tz="UTC")
        future = pd.DataFrame({"user_id": users, "item_id": np.tile([1, 2, 3], 119), "time": start})
        return pd.concat([future, self.clicks]).sample(frac=1, random_state=0)

    def with_other_feedback(self):
        """The same users click on the held-out days, but all on one article."""
        return self.clicks.assign(item_id=self.clicks.item_id.mask(self.held_out, 5))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def rewritten(spark, site):
    """A site with other clicks from the cut-off on, tuned as of the cut-off."""
    theirs = site.folder / "theirs.csv"
    ranks = pd.DataFrame({"reader": np.arange(1, 81), "item_id": 5, "rank": 1})
    ranks.to_csv(theirs, index=False)
    tables = {MARKUP: {"path": str(theirs), "columns": {"user": "reader"}}}
    config = site.config("rewritten", site.with_other_feedback(), evaluation={"tables": tables})
    return config, tune.run(spark, config, CUT_OFF)


@pytest.fixture(scope="module")
def rewritten_report(spark, rewritten):
    return evaluate.run(spark, rewritten[0], RUN_DATE)


@pytest.fixture(scope="module")
def report(spark, site, rewritten):
    """The true site and its future, whose only published weights are too late to be used."""
    config = site.config("true", site.with_future(), evaluation={"baselines": []})
    late = weights_table(spark, rewritten[0]).read([CUT_OFF]).drop("run_date")
    late = late.selectExpr("*", "0.99D AS spoiled").drop("diversity")
    weights_table(spark, config).replace_date(
        late.withColumnRenamed("spoiled", "diversity"), CUT_OFF + timedelta(1)
    )
    return evaluate.run(spark, config, RUN_DATE)


def test_no_event_from_the_run_date_on_changes_the_weights(spark, site, rewritten):
    config = site.config("ended", site.clicks[~site.held_out])
    summary = tune.run(spark, config, CUT_OFF)
    tables = [weights_table(spark, each).read() for each in (config, rewritten[0])]
    assert_df_equality(*tables, ignore_row_order=True)
    assert tables[0].where("level = 'user'").count() > 0
    assert (summary.chosen, summary.clicks) == (rewritten[1].chosen, rewritten[1].clicks)


def test_held_out_events_do_not_change_the_slates_that_they_score(report, rewritten_report):
    """One run retunes in memory and the other reads its table, so that is checked too."""
    assert report.tuned_on == rewritten_report.tuned_on == CUT_OFF
    assert "have seen these days" in printed(report)
    assert not rewritten_report.note
    for method in "Your slates", "Top-k":
        ours, other = (run.evaluation.metrics[method] for run in (report, rewritten_report))
        for metric in "redundancy", "novelty", "gini", "category_coverage":
            assert ours[metric].value == pytest.approx(other[metric].value, abs=1e-12)
        assert ours["precision"].value != other["precision"].value


def test_later_events_are_not_feedback(site, report):
    known = set(site.clicks.user_id[~site.held_out])
    assert report.evaluation.users == len(set(site.clicks.user_id[site.held_out]) & known)


def test_the_most_popular_list_and_random_slates_are_always_compared(site, report):
    earlier, later = site.clicks[~site.held_out], site.clicks[site.held_out]
    recent = earlier.time >= pd.Timestamp(CUT_OFF - timedelta(7), tz="UTC")
    fans = recent.groupby(earlier.item_id).agg(["sum", "size"])
    order = fans.sort_values(["sum", "size", "item_id"], ascending=[False, False, True]).index
    seen, chosen = (part.groupby("user_id").item_id.agg(set) for part in (earlier, later))
    hits = [
        len(chosen[user] & set([item for item in order if item not in seen[user]][:10]))
        for user in chosen.index.intersection(seen.index)
    ]
    found = report.evaluation.metrics
    assert found["Most popular"]["precision"].value == pytest.approx(np.mean(hits) / 10)
    assert (
        found["Random"]["effective_items"].value
        > 5 * found["Most popular"]["effective_items"].value
    )
    assert "Liked before" in Path(report.report).read_text()


def test_another_tools_table_is_scored(rewritten_report):
    theirs = rewritten_report.evaluation.metrics[MARKUP]
    assert (theirs["recall"].value, theirs["distinct_items"].value) == (1, 1)
    assert theirs["filled"].value == pytest.approx(0.1)


def test_the_report_is_one_page_with_markup_shown_as_text(rewritten_report):
    page = Path(rewritten_report.report).read_text()
    assert rewritten_report.report.endswith(f"slates_reports/{RUN_DATE}.html")
    assert f"<h1>{rewritten_report.verdict}</h1>" in page
    assert "What variety costs" in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt; $x^2$") > 60
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!#)|url\((?!#)|@import', page)


def test_summaries_print_and_are_recorded(rewritten, rewritten_report):
    summary = rewritten[1]
    assert f"{summary.chosen.precision:.4f}" in printed(summary)
    assert json.loads(Path(summary.record).read_text())["summary"]["points"] == (6 + 1) * 3
    assert summary.others["top-k"].redundancy >= summary.chosen.redundancy
    assert MARKUP in printed(rewritten_report)


def test_the_latest_weights_not_after_the_run_date_are_taken(spark, site, rewritten):
    config = site.config("versions", site.clicks)
    assert latest_weights(spark, config, RUN_DATE) is None
    frame = weights_table(spark, rewritten[0]).read([CUT_OFF]).drop("run_date")
    for day in CUT_OFF, RUN_DATE:
        weights_table(spark, config).replace_date(frame, day)
    assert latest_weights(spark, config, CUT_OFF - timedelta(1)) is None
    assert latest_weights(spark, config, RUN_DATE - timedelta(1)).tuned_on == CUT_OFF
    config = site.config("versions", site.clicks, candidates={"components": COMPONENTS[::-1]})
    reordered = latest_weights(spark, config, RUN_DATE)
    assert reordered.tuned_on == RUN_DATE
    assert reordered.shared[::-1].tolist() == list(rewritten[1].chosen.weights.values())


def test_weights_for_other_components_or_another_mode_are_refused(spark, site, rewritten):
    own = CandidatesSection(path="scores")
    with pytest.raises(InputError, match=r"tuned for the components long_term.*this run has score"):
        latest_weights(spark, rewritten[0].model_copy(update={"candidates": own}), RUN_DATE)
    sampling = site.config("rewritten", site.with_other_feedback(), slates={"mode": "sample"})
    with pytest.raises(InputError, match="for mode 'greedy', not 'sample'"):
        latest_weights(spark, sampling, RUN_DATE)


def test_impressions_are_tuned_by_segment_on_the_items_shown(spark, site):
    """Each user clicks one item and skips another on the held-out days: precision at 2 is 1/2."""
    users = np.arange(1, 81)
    shown = {"user_id": users.repeat(2), "item_id": np.tile([1, 2], 80)}
    shown |= {"time": pd.Timestamp(CUT_OFF, tz="UTC"), "click": np.tile([True, False], 80)}
    earlier = site.clicks[~site.held_out & (site.clicks.item_id > 2)].assign(click=True)
    segments = site.folder / "segments.csv"
    pd.DataFrame({"user_id": users, "segment": users % 2}).to_csv(segments, index=False)
    config = site.config(
        "impressions",
        pd.concat([earlier, pd.DataFrame(shown)]),
        events={"columns": {"clicked": "click"}},
        candidates={"components": ["trending", "diversity"]},
        slates={"k": 2},
        tuning={
            "feedback": "impressions",
            "segments": {"path": str(segments)},
            "user_share": 0.5,
            "diversities": [0, 0.5],
        },
    )
    summary = tune.run(spark, config, RUN_DATE)
    assert summary.chosen.precision == 0.5
    assert summary.chosen.diversity == 0
    assert "plain top-k" in printed(summary)
    assert 25 < summary.users < 55
    assert list(summary.shrinkage) == ["segment", "user"]


@pytest.mark.parametrize(
    ("tuning", "run_date", "message"),
    [
        ({"min_hits": 10_000}, RUN_DATE, "too few to tell settings apart"),
        ({}, RUN_DATE + timedelta(30), "no event from .* counts as a hit"),
        ({"feedback": "impressions"}, RUN_DATE, "needs a log with skips"),
    ],
)
def test_a_run_without_evidence_publishes_nothing(spark, site, tuning, run_date, message):
    alone = {"components": ["trending"]}
    config = site.config("refused", site.clicks, candidates=alone, tuning=tuning)
    with pytest.raises(InputError, match=message):
        tune.run(spark, config, run_date)
    assert weights_table(spark, config).dates() == []
