from datetime import UTC, date, datetime

import pytest

from dppspark import InputError
from dppspark.app.config.gates import Gates
from dppspark.app.nightly.changes import Baseline, RecordedNight
from dppspark.app.nightly.gates import check_inputs, check_slates
from dppspark.app.nightly.slate_counts import SlateCounts, count_slates
from dppspark.spark.budget.figures import SlateFigures
from dppspark.spark.recommender.counts import InputCounts
from dppspark.spark.slates.batches import DROPS

DAY = date(2024, 5, 1)
SOUND = SlateCounts(
    users=100,
    slates=100,
    no_slate={},
    short={},
    fallback=0,
    rows={"model": 1000},
    duplicates=0,
    candidates=5000,
    dropped_candidates={},
    withheld_candidates={"excluded": 4000},
    dropped_pins=0,
    churn=None,
)
COUNTS = InputCounts(
    users=1, items=1, item_notes={}, event_rows=100, latest_event=datetime(2024, 4, 30, tzinfo=UTC)
)


def night(slates=SOUND, k=10, items=None):
    figures = items and SlateFigures(None, None, 0.1, 2 * items, items, 0.2)
    return RecordedNight(run_date=DAY, k=k, inputs=COUNTS, slates=slates, figures=figures)


def check(slates, gates):
    check_slates(night(slates), Baseline(), gates)


def test_a_sudden_collapse_fails_but_a_shorter_slate_does_not():
    before = Baseline(night(items=1000))
    with pytest.raises(InputError, match="in effect 24 items, and showed 1,000"):
        check_slates(night(items=24), before, Gates())
    assert len(check_slates(night(items=24), before, Gates(accept=DAY))) == 1
    assert check_slates(night(k=1, items=100), before, Gates()) == []
    assert check_slates(night(items=24), Baseline(night()), Gates()) == []


@pytest.mark.parametrize(
    ("gate", "fault", "message"),
    [
        ("max_short", {"short": {"caps": 51}}, r"51 of 100 slates are short \(caps 51\)"),
        ("max_fallback", {"fallback": 51}, "51 of 100 slates are fallbacks"),
        ("max_dropped_users", {"no_slate": {"exclusions": 21}}, "21 of 100 users have no slate"),
        ("max_dropped_candidates", {"dropped_candidates": {"no_score": 2501}}, "no score 2,501"),
    ],
)
def test_a_share_past_its_gate_fails_until_the_gate_is_raised(gate, fault, message):
    tally = SOUND.model_copy(update=fault)
    with pytest.raises(InputError, match=f"{message}.*gates.{gate}"):
        check(tally, Gates())
    check(tally, Gates(**{gate: 1}))


@pytest.mark.parametrize(
    ("fault", "message"), [({"slates": 0}, "No user has a slate"), ({"duplicates": 2}, "repeated")]
)
def test_no_setting_lets_empty_or_repeated_rows_through(fault, message):
    open_gates = Gates(max_short=1, max_fallback=1, max_dropped_users=1, max_dropped_candidates=1)
    with pytest.raises(InputError, match=message):
        check(SOUND.model_copy(update=fault), open_gates)


def test_all_failed_gates_are_reported_together():
    tally = SOUND.model_copy(update={"short": {"caps": 60}, "fallback": 60})
    with pytest.raises(InputError, match=r"(?s)max_short.*max_fallback"):
        check(tally, Gates())


def test_too_many_unusable_events_fail():
    counts = COUNTS.model_copy(update={"dropped_events": {"null user": 51}})
    with pytest.raises(InputError, match=r"51 of 100 events are unusable \(null user 51\)"):
        check_inputs(counts, Baseline(), Gates(), DAY, DAY)


def test_a_date_far_ahead_is_refused_but_the_coming_days_are_not():
    check_inputs(COUNTS, Baseline(), Gates(), date(2024, 5, 4), today=DAY)
    with pytest.raises(InputError, match="365 days from now"):
        check_inputs(COUNTS, Baseline(), Gates(), date(2025, 5, 1), today=DAY)


def test_by_default_a_holiday_passes_but_not_the_wrong_month():
    check_inputs(COUNTS, Baseline(), Gates(), date(2024, 5, 15), today=date(2024, 7, 1))
    with pytest.raises(InputError, match="latest event is 32 days old"):
        check_inputs(COUNTS, Baseline(), Gates(), date(2024, 6, 1), today=date(2024, 7, 1))


def test_stale_events_fail_when_a_limit_is_set():
    later = date(2024, 5, 3)
    check_inputs(COUNTS, Baseline(), Gates(max_event_age_days=3), later, later)
    with pytest.raises(InputError, match="latest event is 3 days old"):
        check_inputs(COUNTS, Baseline(), Gates(max_event_age_days=2), later, later)


def test_the_tally_finds_repeated_items_and_users(spark):
    rows = [(1, [5, 5], ["model"] * 2, None), *[(2, [5, 6], ["model"] * 2, None)] * 2]
    slates = spark.createDataFrame(
        rows, "user_id int, item_id array<int>, source array<string>, short_reason string"
    ).selectExpr(
        "*",
        "2 AS candidates",
        *[f"0 AS dropped_{reason}" for reason in DROPS],
        "1 AS unmet_floors",
        "0 AS unmet_explore",
    )
    tally = count_slates(slates, users=3)
    assert (tally.duplicates, tally.slates, tally.no_slate) == (2, 2, {"no_candidates": 1})
    assert tally.unmet == {"floors": 3}
