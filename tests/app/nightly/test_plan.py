from datetime import date

import pytest
from pydantic import ValidationError

from dppspark import InputError
from dppspark.app.config import Config
from dppspark.app.nightly.plan import make_plan
from dppspark.app.weights import configured_weights


def config(**slates):
    candidates = {"path": "scores", "scores": ["taste", "margin"]}
    return Config.model_validate({"candidates": candidates, "slates": slates})


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([3, 1], (0.75, 0.25)), ({"margin": 1, "taste": 3}, (0.75, 0.25)), ({"margin": 2}, (0, 1))],
)
def test_weights_are_taken_in_order_or_by_name(weights, expected):
    assert configured_weights(config(weights=weights)).shared.tolist() == list(expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "found 1 for 2 components. Give one for each of taste, margin"),
        ({"margn": 1}, "no component 'margn' .did you mean 'margin'"),
    ],
)
def test_weights_for_other_components_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        configured_weights(config(weights=weights))


@pytest.mark.parametrize(
    "slates",
    [
        {"weights": [-1, 2]},
        {"weights": [0, 0]},
        {"propensities": True},
        {"window": 5, "mode": "sample"},
    ],
)
def test_settings_that_make_no_sense_are_refused_with_the_config(slates):
    with pytest.raises(ValidationError, match=next(iter(slates))):
        config(**slates)


def test_each_seed_and_date_has_its_own_randomness():
    days = [date(2024, 5, day) for day in (1, 2, 3)]
    seeds = {
        make_plan(config(seed=seed), day).request.spec.seed for seed in range(3) for day in days
    }
    assert len(seeds) == 9
