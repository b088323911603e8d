"""Say in words how a method compares with the baseline."""

from dataclasses import dataclass

from dppspark.spark.evaluation.results import Estimate, Evaluation


@dataclass(frozen=True)
class Metric:
    """How a metric is shown."""

    label: str
    style: str
    meaning: str
    lower_is_better: bool = False


METRICS = {
    "precision": Metric("Precision", ".4f", "The share of a slate's k places that hold a hit."),
    "recall": Metric("Recall", ".4f", "The share of a user's relevant items in their slate."),
    "ndcg": Metric("NDCG", ".4f", "Hits discounted by rank, over the best possible."),
    "map": Metric("MAP", ".4f", "The precision at each hit's rank, over the hits possible."),
    "ild": Metric("Diversity", ".3f", "One less the mean cosine between a slate's items (ILD)."),
    "category_coverage": Metric("Categories", ".1%", "The share of all categories in one slate."),
    "distinct_items": Metric("Distinct items", ",.0f", "Items that are in at least one slate."),
    "coverage": Metric("Coverage", ".1%", "The share of the catalogue in at least one slate."),
    "gini": Metric("Gini", ".3f", "0 if all items are shown equally, 1 if only one is.", True),
    "novelty": Metric("Novelty", ".2f", "Bits: minus log2 of the share of users who had an item."),
    "filled": Metric("Filled", ".1%", "The share of the k places that hold an item."),
}

_REDUNDANCY = Metric("Redundancy", ".3f", "The mean cosine between a slate's items.", True)
_HEADLINE_METRICS = ("precision", "ild", "category_coverage", "distinct_items", "novelty")
_VARIETY = {1: "more varied than", 0: "about as varied as", -1: "less varied than"}
_PRECISION = {1: "more precise", 0: "no measurable change in precision", -1: "less precise"}


@dataclass(frozen=True)
class Card:
    """A headline figure: the method's value, the baseline's, and the relative change."""

    metric: Metric
    value: float
    base: float
    change: Estimate | None
    direction: int


def cards(evaluation: Evaluation, method: str) -> list[Card]:
    """Return the four headline figures. Diversity is put as the redundancy that was removed."""
    own, base = evaluation.metrics[method], evaluation.metrics[evaluation.baseline]
    found = []
    for name in (name for name in _HEADLINE_METRICS if name in own and name in base):
        sign, values = direction(evaluation, method, name), (own[name].value, base[name].value)
        if name == "ild" and (redundancy := 1 - values[1]) > 0.01:
            gain = evaluation.gains[method][name]
            fall = Estimate(-gain.value, gain.error, -gain.high, -gain.low)
            found.append(
                Card(_REDUNDANCY, 1 - values[0], redundancy, _over(fall, redundancy), sign)
            )
        else:
            found.append(
                Card(METRICS[name], *values, relative_gain(evaluation, method, name), sign)
            )
    return found[:4]


def direction(evaluation: Evaluation, method: str, metric: str) -> int:
    """Return 1 if the method is better than the baseline beyond noise, -1 if worse, else 0."""
    gain = evaluation.gains[method].get(metric)
    sign = 0 if gain is None else (gain.low > 0) - (gain.high < 0)
    return -sign if METRICS[metric].lower_is_better else sign


def relative_gain(evaluation: Evaluation, method: str, metric: str) -> Estimate | None:
    """Return the gain as a share of the baseline's value, if that is positive."""
    gain = evaluation.gains[method].get(metric)
    base = evaluation.metrics[evaluation.baseline].get(metric)
    if gain is None or base is None or base.value <= 0:
        return None
    return _over(gain, base.value)


def verdict(evaluation: Evaluation, method: str) -> str:
    """Return one sentence on variety and precision that claims only what the intervals show."""
    variety, precision = (direction(evaluation, method, name) for name in ("ild", "precision"))
    link = "with" if precision == 0 else "but" if variety * precision < 0 else "and"
    return f"{method} are {_VARIETY[variety]} top-k, {link} {_PRECISION[precision]}."


def _over(estimate: Estimate, base: float) -> Estimate:
    return Estimate(*(number / base for number in vars(estimate).values()))
