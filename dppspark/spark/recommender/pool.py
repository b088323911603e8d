"""From inputs to all that slates are chosen from: candidates, described items and rules."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.errors import InputError
from dppspark.relevance.spec import CandidateSpec
from dppspark.relevance.vectors import ItemVectors
from dppspark.slates.budget.search import SAMPLED_USERS
from dppspark.spark.budget.solution import Solution
from dppspark.spark.budget.solving import budget_sample
from dppspark.spark.caching import cached
from dppspark.spark.features.describe import describe_items, with_labels
from dppspark.spark.features.spec import FeatureSpec
from dppspark.spark.recommender.inputs import Inputs
from dppspark.spark.recommender.model_scores import item_scores, with_pair_scores
from dppspark.spark.recommender.own_candidates import (
    as_long,
    has_lists,
    with_fallback,
    with_numeric_scores,
)
from dppspark.spark.relevance.histories import is_like
from dppspark.spark.relevance.model import RelevanceModel, fit_relevance
from dppspark.spark.slates.generated import Generated
from dppspark.spark.slates.request import SlateRequest
from dppspark.spark.slates.rules import Rules
from dppspark.spark.slates.serving import Served, serve
from dppspark.spark.slates.users import Candidates
from dppspark.spark.values import is_before


@dataclass(frozen=True)
class CandidatePool:
    """What slates are chosen from.

    Attributes:
        items: item_id, `features`, `title`, `tags` if there are any, and the other columns in use.
        request: Its rules also exclude the seen items, where candidates may still hold some.
        model: Generates the candidates or, beside the user's own, those of users who have none.
    """

    inputs: Inputs
    request: SlateRequest
    items: DataFrame
    model: RelevanceModel | None
    scope: ExitStack

    @property
    def fitted(self) -> dict[str, Any]:
        """Plain values from which `build_pool` makes the model again with no training."""
        return self.model.summary if self.model else {}

    def serve(self, solution: Solution | None = None, users: DataFrame | None = None) -> Served:
        """Choose everyone's slates, or replay those of some `users` under a run's `solution`."""
        log, is_whole = self.inputs.log, users is None and self.inputs.candidates is None
        if is_whole and log is not None and log.census.users <= SAMPLED_USERS:
            everyone = cached(self.candidates(), self.scope)  # the budget is solved on them too
            return serve(everyone, self.items, self.request, None, solution)
        sample = self._candidates(budget_sample(self.inputs.users)) if self.model else None
        return serve(self._candidates(users), self.items, self.request, sample, solution)

    def candidates(
        self, users: DataFrame | None = None, pairs: DataFrame | None = None
    ) -> DataFrame:
        """Return user_id, item_id, the components and `fallback`, in long rows or lists.

        Args:
            users: user_id of the only users who need candidates. Theirs are those of a full run.
            pairs: user_id and item_id of the pairs to score, in place of retrieved candidates.
        """
        found = self._candidates(users, pairs)
        return found.frame() if isinstance(found, Generated) else found

    def _candidates(self, users: DataFrame | None, pairs: DataFrame | None = None) -> Candidates:
        ids, table = self.inputs.ids, self.inputs.candidates
        if users is not None:
            users = ids.match(users.select("user_id"), "users")
        if pairs is not None:
            pairs = ids.match(pairs.select("user_id", "item_id"), "pairs")
        return self._generated(users, pairs) if table is None else self._own(table, users, pairs)

    def _generated(self, users: DataFrame | None, pairs: DataFrame | None) -> Candidates:
        assert self.model is not None
        generated = self.model.candidates(users, self.inputs.newcomers, pairs)
        models, shared = self.inputs.models, item_scores(self.inputs.models, self.items)
        if not (by_pair := {name: model for name, model in models.items() if name not in shared}):
            return generated
        direct = [name for name in self.request.scores if name not in by_pair]
        return with_pair_scores(generated.frame(), direct, by_pair, self.items)

    def _own(self, whole: DataFrame, users: DataFrame | None, pairs: DataFrame | None) -> DataFrame:
        scores = self.inputs.scores
        if has_lists(whole) and self.model is not None:
            whole = whole.where(F.size("item_id") > 0)  # such a user falls back on trending
        table = whole if users is None else whole.join(users, "user_id", "semi")
        if pairs is not None:
            table = as_long(table, scores).join(pairs, ["user_id", "item_id"], "semi")
        table = with_pair_scores(table, scores, self.inputs.models, self.items)
        if self.model is None or pairs is not None:
            return table
        trending = self.model.candidates(users, self.inputs.newcomers, without=whole).frame()
        return with_fallback(table, trending, self.request.scores)


def build_pool(
    inputs: Inputs, request: SlateRequest, scope: ExitStack, fitted: Mapping[str, Any] | None = None
) -> CandidatePool:
    """Describe the items, and fit what scores the request's components under its rules.

    `fitted` is that of an earlier pool of the same inputs.
    """
    if inputs.log is None and inputs.candidates is None:
        raise InputError("Give events, or candidates of your own.")
    vectors = inputs.learned_vectors()
    items, rules = described_items(inputs, vectors), by_each_tag(request.rules, inputs.features)
    if rules.explore and inputs.log is not None and "new" not in items.columns:
        items = inputs.log.with_new(items)
    items = with_labels(cached(items, scope), inputs.features)  # most runs never read them
    rules.check(items)
    model = None
    if inputs.log is not None:
        shared = item_scores(inputs.models, items) if inputs.candidates is None else {}
        spec = _generated(inputs, request.scores)
        content, k, size = inputs.features.content_column, request.spec.k, inputs.item_count
        model = fit_relevance(
            inputs.log, items, size, spec, rules, k, shared, vectors, content, fitted
        )
    if inputs.events is not None and inputs.candidates is not None and inputs.spec.exclude_seen:
        seen = inputs.events.where("clicked").select("user_id", "item_id").distinct()
        rules = rules.excluding(seen)
    calibration = _calibration(inputs, items) or request.calibration
    return CandidatePool(
        inputs, replace(request, rules=rules, calibration=calibration), items, model, scope
    )


def _calibration(inputs: Inputs, items: DataFrame) -> tuple[DataFrame, DataFrame] | None:
    """Return the earlier candidates that could have been shown, and the likes that followed."""
    if inputs.earlier is None or inputs.events is None:
        return None
    (day, table), events, pair = inputs.earlier, inputs.events, ["user_id", "item_id"]
    table = with_pair_scores(
        with_numeric_scores(table, inputs.scores), inputs.scores, inputs.models, items
    )
    if inputs.spec.exclude_seen:
        rows = inputs.ids.match(as_long(table, [*inputs.scores, *inputs.models]), "candidates")
        table = rows.join(events.where("clicked").where(is_before(day)), pair, "anti")
    return table, events.where(~is_before(day) & is_like(inputs.spec.min_value)).select(pair)


def described_items(inputs: Inputs, vectors: ItemVectors | None) -> DataFrame:
    """Return the items with their features, given `Inputs.learned_vectors`."""
    if inputs.items is not None:
        rows, size = inputs.items.frame.drop("conflicting"), inputs.items.size
    else:
        assert inputs.events is not None
        rows, size = inputs.events.select("item_id").distinct(), 0
    spec = inputs.features
    content = spec.content_column or "features"
    return describe_items(rows, size, spec, vectors, content, spec.embedding)


def by_each_tag(rules: Rules, features: FeatureSpec) -> Rules:
    """Make caps and floors on a tags column count by each tag, not by its whole text."""
    caps = {features.cap_column(name): most for name, most in (rules.caps or {}).items()}
    floors = {features.cap_column(name): least for name, least in (rules.floors or {}).items()}
    return replace(rules, caps=caps, floors=floors)


def _generated(inputs: Inputs, components: Sequence[str]) -> CandidateSpec:
    """Return the spec of what the log must give: the components, or only a fallback."""
    spec = inputs.spec
    if inputs.candidates is not None:
        return replace(spec, components=("trending",))
    others = (*inputs.models, *spec.profile_names)
    return replace(spec, components=tuple(name for name in components if name not in others))
