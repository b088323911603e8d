"""The verdict claims only what the intervals show."""

import pytest

from dppspark.app.report.verdict import cards, direction, relative_gain, verdict
from dppspark.spark.evaluation.results import Estimate, Evaluation


def evaluation(**gains):
    estimates = {metric: Estimate.around(gain, 0.01, 1000) for metric, gain in gains.items()}
    base = dict.fromkeys(gains, Estimate.around(0.5, 0.01, 1000))
    ours = {metric: Estimate.around(0.5 + gain, 0.01, 1000) for metric, gain in gains.items()}
    return Evaluation(10, 1000, "Top-k", {"Top-k": base, "Ours": ours}, {"Ours": estimates}, {})


@pytest.mark.parametrize(
    ("ild", "precision", "sentence"),
    [
        (0.1, -0.01, "more varied than top-k, with no measurable change in precision."),
        (0.1, 0.03, "more varied than top-k, and more precise."),
        (0.1, -0.03, "more varied than top-k, but less precise."),
        (-0.1, -0.03, "less varied than top-k, and less precise."),
        (0.01, 0.03, "about as varied as top-k, and more precise."),
    ],
)
def test_the_verdict_follows_the_intervals(ild, precision, sentence):
    assert verdict(evaluation(ild=ild, precision=precision), "Ours") == f"Ours are {sentence}"


def test_a_lower_gini_is_better_and_gains_are_relative_to_the_baseline():
    found = evaluation(gini=-0.1)
    assert direction(found, "Ours", "gini") == 1
    assert relative_gain(found, "Ours", "gini").value == pytest.approx(-0.2)


def test_diversity_is_headlined_as_the_fall_in_redundancy():
    (card,) = cards(evaluation(ild=0.2), "Ours")
    assert (card.metric.label, card.direction) == ("Redundancy", 1)
    assert (card.value, card.base, card.change.value) == pytest.approx((0.3, 0.5, -0.4))
    assert card.change.low < -0.4 < card.change.high
