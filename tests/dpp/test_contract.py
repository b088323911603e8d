"""What every strategy promises, in every mode, under random sets of rules."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from dppspark.slates.batch import Draws, sharpness_of
from dppspark.slates.choose import choose_for_draws, choose_slates
from dppspark.slates.layout import EXPLORE, FLOOR, PINNED
from dppspark.slates.rules import shortfalls
from dppspark.slates.strategies import STRATEGIES
from tests.dpp.batches import alike_users, floors_of, spec_of

WAYS = [(blend, mode) for blend, strategy in STRATEGIES.items() for mode in strategy.modes]
every_way = pytest.mark.parametrize(("blend", "mode"), WAYS)
every_greedy = pytest.mark.parametrize("blend", STRATEGIES)
seeds = given(seed=st.integers(0, 10**9))
ITEMS, WEIGHTS, ONE = 30, np.array([0.25, 0.75]), np.ones(1)


def random_case(seed, blend, mode):
    rng = np.random.default_rng(seed)
    count, k, cap = int(rng.integers(1, 25)), int(rng.integers(1, 9)), int(rng.integers(1, 4))
    features = rng.normal(size=(ITEMS, rng.integers(1, 8))).round()
    features *= rng.random((ITEMS, 1)) > 0.1
    groups = [rng.choice(6, rng.integers(3), replace=False).tolist() for _ in range(ITEMS)]
    pins, excluded, shown = (rng.choice(ITEMS, rng.integers(5)).tolist() for _ in range(3))
    least, explore = rng.integers(1, k + 1, rng.integers(3)), float(rng.choice([0, 0.3]))
    members = rng.random((len(least) + (explore > 0), ITEMS)) < 0.3
    batch = alike_users(
        *(
            3,
            sparse.csr_array(features) if seed % 3 == 0 else features,
            rng.normal(size=(count, 2)),
        ),
        *(k, pins, rng.integers(-1, k + 1, len(pins)).tolist(), excluded, shown, groups, cap),
        floors=floors_of(members, least, explore),
        boosts=rng.choice([0.5, 1, 1, 3], ITEMS),
    )
    window = int(rng.integers(2, 5)) if mode == "greedy" and seed % 2 else None
    spec = spec_of(k, blend, mode, rng.choice([None, None, 0.0, 0.1, 0.5, 1.0]), window)
    allowed = set(range(count)) - set(excluded)
    return SimpleNamespace(**locals())


def has_room(case, slate, item):
    used = Counter(group for member in slate for group in case.groups[member])
    return all(used[group] < case.cap for group in case.groups[item])


@every_way
@seeds
def test_all_rules_hold_together(blend, mode, seed):
    case = random_case(seed, blend, mode)
    rules = case.batch.constraints
    kept, places = rules.pins.at(0).tolist(), rules.pin_slots.tolist()
    for rows, sources in zip(*choose_slates(case.batch, case.spec, WEIGHTS), strict=True):
        slate = rows[rows >= 0].tolist()
        assert rows[: len(slate)].tolist() == slate
        assert len(set(slate)) == len(slate)
        assert set(slate) <= {*case.allowed, *case.pins} - set(case.excluded)
        assert all(has_room(case, slate[:slot], item) for slot, item in enumerate(slate))
        assert sorted(rows[sources == PINNED]) == sorted(kept)
        wanted = [(pin, slot) for pin, slot in zip(kept, places, strict=False) if slot >= 0]
        if len(slate) == case.k and len({slot for _, slot in wanted}) == len(wanted):
            assert all(slate[slot] == pin for pin, slot in wanted)
        if len(slate) < case.k:  # short only when it must be
            assert not any(has_room(case, slate, item) for item in case.allowed - set(slate))
    assert (rules.caps.room == case.cap).all()


@every_way
@seeds
def test_a_floor_gives_way_only_to_caps_pins_and_earlier_floors(blend, mode, seed):
    case = random_case(seed, blend, mode)
    slates = choose_slates(case.batch, case.spec, WEIGHTS)
    counted = shortfalls(case.batch, slates.rows)["floors"]
    for rows, sources, unmet in zip(*slates, counted, strict=True):
        slate = rows[rows >= 0]
        short = np.maximum(case.least - case.members[: len(case.least), slate].sum(axis=1), 0)
        assert unmet == short.sum()
        for floor in np.flatnonzero(short):
            served = case.members[: floor + 1, slate].any(axis=0)
            stronger = slate[served | (sources[: len(slate)] == PINNED)].tolist()
            left_out = [item for item in case.allowed - set(stronger) if case.members[floor, item]]
            assert len(stronger) == case.k or not any(has_room(case, stronger, i) for i in left_out)


@every_way
@seeds
def test_a_slate_does_not_depend_on_how_the_work_is_split(blend, mode, seed):
    case = random_case(seed, blend, mode)
    owners, rng = np.array([0, 0, 0, 1, 2, 2]), case.rng
    sharpness = sharpness_of(rng.choice([0, 0.2, 0.6], 6))
    draws = Draws(owners, case.batch.keys[owners], rng.dirichlet([1, 1], 6), sharpness)
    alone = [
        choose_for_draws(case.batch, case.spec, draws.take([draw])).rows[0] for draw in range(6)
    ]
    assert_array_equal(choose_for_draws(case.batch, case.spec, draws).rows, alone)


def shop(seed=0, items=40):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(items, 12)), rng.random((items, 1))


@every_way
def test_no_diversity_is_top_k_of_the_boosted_scores(blend, mode):
    (features, scores), boosts = shop(), np.where(np.arange(40) % 3, 1, 1.5)
    for shift in 0, -7:
        given = scores + shift
        batch = alike_users(1, features, given, 5, boosts=boosts)
        expected = np.argsort(-(given[:, 0] - min(given.min(), 0)) * boosts)[:5]
        assert_array_equal(choose_slates(batch, spec_of(5, blend, mode, 0), ONE).rows[0], expected)


@every_greedy
def test_a_floor_that_is_met_changes_nothing_and_another_takes_the_last_places(blend):
    features, scores = shop()
    free = choose_slates(alike_users(1, features, scores, 6), spec_of(6, blend), ONE).rows[0]
    inside = np.isin(np.arange(40), free)
    met, unmet = (
        choose_slates(
            alike_users(1, features, scores, 6, floors=floors_of([members], [2])),
            spec_of(6, blend),
            ONE,
        )
        for members in (inside, ~inside)
    )
    assert_array_equal(met.rows[0], free)
    assert_array_equal(unmet.rows[0, :4], free[:4])
    assert unmet.sources[0, 4:].tolist() == [FLOOR, FLOOR]


@every_way
def test_exploration_gives_its_share_to_fitting_new_items_and_spreads_it(blend, mode):
    features, scores = shop()
    new, fitting = np.arange(40) >= 20, np.arange(40) >= 35
    scores = np.where(new, fitting / 10, 5 + scores[:, 0])[:, None]
    batch = alike_users(1000, features, scores, 4, floors=floors_of([new], [], 0.1))
    slates = choose_slates(batch, spec_of(4, blend, mode, 0.05), ONE)
    shown = np.bincount(slates.rows[slates.sources == EXPLORE], minlength=40)
    assert shown.sum() == new[slates.rows].sum() == pytest.approx(400, abs=45)
    assert shown[fitting].sum() > 0.85 * shown.sum()
    assert shown[fitting].min() > 0.1 * shown.sum()
    assert not shortfalls(batch, slates.rows)["explore"].any()
    assert not new[
        choose_slates(batch.with_hard_rules_only(), spec_of(4, blend, mode, 0), ONE).rows
    ].any()


@every_way
@pytest.mark.parametrize("told_by", ["features", "sparse features", "content keys"])
def test_by_default_copies_appear_only_when_nothing_else_fits(blend, mode, told_by):
    rng, original = np.random.default_rng(0), np.arange(24) // 3
    features, rules = rng.normal(size=(8, 4))[original], {}
    if told_by == "content keys":
        features, rules = rng.normal(size=(24, 4)), {"content_keys": original + 1}
    features = sparse.csr_array(features) if told_by == "sparse features" else features
    scores = original[:, None] ** 4 + rng.random((24, 2))
    for k in 6, 10:
        batch = alike_users(20, features, scores, k, pins=[23], **rules)
        for slate in choose_slates(batch, spec_of(k, blend, mode), WEIGHTS).rows:
            assert (slate >= 0).all()
            assert len(set(original[slate])) == min(k, 8)


@pytest.mark.parametrize("blend", [b for b, strategy in STRATEGIES.items() if strategy.sums_scores])
def test_equal_tags_are_not_copies(blend):
    genres = np.arange(40) % 8
    batch = alike_users(1, np.eye(8)[genres], (genres < 2)[:, None] * 1.0, 6)
    assert (genres[choose_slates(batch, spec_of(6, blend), ONE, 0.02).rows] < 2).all()


@every_greedy
def test_a_look_alike_of_a_pin_or_of_an_item_just_shown_loses_its_lead(blend):
    features, scores = np.eye(6)[[0, 1, 2, 3, 4, 0]], np.array([[1, 0.99, 0.2, 0.1, 0]]).T
    for rule, k, slate in ({}, 1, [0]), ({"shown": [5]}, 1, [1]), ({"pins": [5]}, 2, [5, 1]):
        batch = alike_users(1, features, scores, k, **rule)
        assert choose_slates(batch, spec_of(k, blend, diversity=0.5), ONE).rows.tolist() == [slate]


@every_greedy
def test_a_window_keeps_every_run_varied(blend):
    genres = np.arange(60) % 3
    batch = alike_users(1, np.eye(3)[genres], shop(items=60)[1], 24)
    slate = choose_slates(batch, spec_of(24, blend, diversity=0.95, window=3), ONE).rows[0]
    assert all(len(set(genres[slate[start : start + 3]])) == 3 for start in range(22))


@pytest.mark.parametrize("blend", [blend for blend in STRATEGIES if blend != "eigen"])
def test_a_tie_goes_to_the_lower_row_however_it_was_rounded(blend):
    """Permuting a vector leaves its cosine with a constant one, but not the rounding of the sum."""
    for seed in range(30):
        rng = np.random.default_rng(seed)
        vector = rng.normal(size=99) * np.exp(3 * rng.normal(size=99))
        features = np.array([np.ones(99), *(rng.permutation(vector) for _ in range(9))])
        batch = alike_users(1, features, np.eye(10)[:, :1], 2)
        slate = choose_slates(batch, spec_of(2, blend, diversity=0.9), ONE).rows[0]
        assert slate.tolist() == [0, 1]
