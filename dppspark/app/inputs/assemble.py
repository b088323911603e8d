"""Candidates, items and users for one date, from the sources that were read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.app.inputs.counts import Counts, count_inputs
from dppspark.app.inputs.features import describe_items
from dppspark.app.inputs.generation import GenerationRules, load_inventory
from dppspark.app.inputs.reading import Sources
from dppspark.app.inputs.scoring import item_scores, with_pair_scores
from dppspark.app.inputs.table import as_long, has_lists, with_fallback
from dppspark.spark.candidates.generate import Recipe, generate_candidates
from dppspark.spark.candidates.interactions import with_marks

_MIN_CANDIDATES = 100


@dataclass
class Inputs:
    """What slates are built from. Each part is computed when first used.

    Use it in a `with` block, or call `close`, to free what it has cached.
    """

    sources: Sources
    rules: GenerationRules
    only_users: DataFrame | None = None
    only_pairs: DataFrame | None = None
    _half_life: float | None = None

    @property
    def components(self) -> tuple[str, ...]:
        """The names of the score columns of `candidates`."""
        return self.sources.settings.component_names

    @property
    def default_weights(self) -> tuple[float, ...]:
        """One weight per component."""
        return self.sources.settings.default_weights

    @property
    def events(self) -> DataFrame | None:
        """The usable events before the date, skips included."""
        return self.sources.log.events if self.sources.log else None

    @cached_property
    def items(self) -> DataFrame:
        """item_id, `features`, `title`, `tags` if there are any, and the other columns in use."""
        return self.sources.keep(describe_items(self.sources))

    @cached_property
    def users(self) -> DataFrame:
        """user_id of everyone in the events, the candidates table or the users table."""
        sources = self.sources
        if sources.log and sources.table is None and sources.newcomers is None:
            return sources.log.histories.select("user_id")
        frames = (sources.log.histories if sources.log else None, sources.table, sources.newcomers)
        ids = [frame.select("user_id") for frame in frames if frame is not None]
        return reduce(lambda left, right: left.union(right), ids).dropna().distinct()

    @property
    def exclude(self) -> DataFrame | None:
        """user_id and item_id of the seen items that `candidates` may still hold."""
        log, settings = self.sources.log, self.sources.settings
        if log is None or not settings.is_table or not settings.exclude_seen:
            return None
        return log.events.where("clicked").select("user_id", "item_id").distinct()

    @cached_property
    def candidates(self) -> DataFrame:
        """user_id, item_id, the components and `fallback`, in long rows or lists. Not cached."""
        table = self.sources.table
        return self._generated() if table is None else self._from_table(table)

    @property
    def counts(self) -> Counts:
        """What was read, and what could not be used."""
        notes = self._counts.item_notes | (log.limit.left_out if (log := self.sources.log) else {})
        late = {"trending_half_life_days": self._half_life, "item_notes": notes}
        return self._counts.model_copy(update=late)

    def close(self) -> None:
        """Free the cached frames and the broadcast inventory."""
        self.sources.cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _counts(self) -> Counts:
        return count_inputs(self.sources, self.users)

    def _generated(self) -> DataFrame:
        models = self.sources.models
        shared = item_scores(models, self.items)
        rest = {name: model for name, model in models.items() if name not in shared}
        direct = tuple(name for name in self.components if name not in rest)
        return with_pair_scores(self._generate(direct, shared), direct, rest, self.items)

    def _from_table(self, whole: DataFrame) -> DataFrame:
        scores, models = self.sources.settings.scores, self.sources.models
        if has_lists(whole) and self.sources.log is not None:
            whole = whole.where(F.size("item_id") > 0)  # such a user falls back on trending
        table = self._chosen(whole)
        if self.only_pairs is not None:
            table = as_long(table, scores).join(self.only_pairs, ["user_id", "item_id"], "semi")
        if models:
            table = with_pair_scores(table, scores, models, self.items)
        if self.sources.log is None or self.only_pairs is not None:
            return table
        trending = self._generate(("trending",), {}, without=whole)
        return with_fallback(table, trending, self.components)

    def _generate(
        self,
        components: tuple[str, ...],
        shared: Mapping[str, Column],
        without: DataFrame | None = None,
    ) -> DataFrame:
        """Generate `components` for every chosen user who has no row in `without`."""
        sources, settings, k = self.sources, self.sources.settings, self.sources.config.slates.k
        assert sources.log is not None
        recipe = Recipe(
            components,
            per_user=settings.per_user or max(_MIN_CANDIDATES, 4 * k),
            short_term_half_life=settings.short_term_half_life_days,
            wanted_only=self.only_pairs is not None,
        )
        inventory = load_inventory(sources, self.items, self.rules, shared, bool(recipe.personal))
        self._half_life = inventory.half_life
        broadcast = self.items.sparkSession.sparkContext.broadcast(inventory)
        sources.cleanup.callback(broadcast.unpersist)
        histories = with_marks(
            sources.log.histories, self.rules.exclude, sources.newcomers, self.only_pairs
        )
        if without is not None:
            histories = histories.join(without.select("user_id"), "user_id", "anti")
        return generate_candidates(self._chosen(histories), broadcast, sources.ids.item, recipe)

    def _chosen(self, frame: DataFrame) -> DataFrame:
        return frame if self.only_users is None else frame.join(self.only_users, "user_id", "semi")
