"""`relevance`: the chance that a user likes an item within the horizon, learned each night."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.relevance.components.base import Component, Reason, all_signals
from dppspark.relevance.components.content import Content
from dppspark.relevance.components.habits import Habits
from dppspark.relevance.components.popularity import Popularity
from dppspark.relevance.entries import Entries
from dppspark.relevance.histories import DAY, Histories
from dppspark.relevance.log import SMALL_LOG, sample_users
from dppspark.relevance.new_items import NewItems
from dppspark.relevance.past import Past
from dppspark.relevance.pool import Pool
from dppspark.relevance.ranker import builtin
from dppspark.relevance.ranker.examples import Cut
from dppspark.relevance.ranker.fitting import Examples, fit_ranker
from dppspark.relevance.ranker.network import Ranker, probabilities
lazy from dppspark.relevance.components import COMPONENTS  # which lists this component too

VERSION = 1
_EXAMPLES = 75_000
_UNSEEN_SHARE = 0.04
_OPTIMISM = 0.3  # in log odds, since only showing an unseen item can tell how good it is
_MOST_REASONS = 3
_MOST_ITEMS_TWICE = 2_000_000  # past which the driver holds one fit of the components at a time


@dataclass(frozen=True)
class Learned(Component):
    """A `ranker` on the signals of the other `components`.

    An item that has had no event has none of those but its content. The `unseen_ranker` scores it
    as it would a random item of the catalogue that fits the user as well.
    """

    components: tuple[Component, ...]
    ranking: Array
    ranker: Ranker
    unseen: NewItems | None
    unseen_ranker: Ranker | None
    training: dict[str, Any]

    signals = ("relevance",)

    @classmethod
    def fit(cls, past: Past) -> Self:
        unseen = past.items.offered & (past.items.first_seen >= past.clock.now)
        with_unseen = bool(unseen.any()) and past.items.content is not None
        saved = past.saved if past.saved.get("version") == VERSION else None
        saved = saved or _train(past, with_unseen)
        components = _components(past)
        if saved["signals"] != _names(components) or with_unseen > ("unseen_ranker" in saved):
            saved = _train(past, with_unseen)  # the sources have changed since
        return cls(
            components,
            past.once(Popularity.fit).rankings[-1],
            Ranker.of(**saved["ranker"]),
            NewItems.among(past, unseen) if with_unseen else None,
            Ranker.of(**saved["unseen_ranker"]) if with_unseen else None,
            dict(saved),
        )

    def retrieve(self, users: Histories, pool: Pool, count: int) -> None:
        if self.unseen:
            self.unseen.retrieve(users, pool, own := int(_UNSEEN_SHARE * count))
            count -= own
        _retrieve(self.components, self.ranking, users, pool, count)

    def score(self, users: Histories, lists: Ragged) -> Array:
        signals = all_signals(self.components, users, lists)
        logits = self.ranker.logits(signals)
        if self.unseen and self.unseen_ranker:
            unseen = np.flatnonzero(self.unseen.marks[lists.values])
            known = np.isin(_names(self.components), [*Content.signals, *Habits.signals])
            rows = np.flatnonzero(known)[:, None]
            logits[unseen] = self.unseen_ranker.logits(signals[rows, unseen]) + _OPTIMISM
        return probabilities(logits)[None]

    def reasons(self, user: Histories, item: int) -> list[Reason]:
        """Ask first the components whose signals lift the item most above a typical candidate."""
        signals = all_signals(self.components, user, Ragged.from_lengths([1], [item]))
        owners = np.repeat(range(len(self.components)), [len(c.signals) for c in self.components])
        without = owners[:, None] == np.arange(len(self.components))
        logits = self.ranker.logits(np.where(without, self.ranker.centre[:, None], signals))
        reasons: dict[object, Reason] = {}
        for number in np.argsort(logits, kind="stable"):
            for reason in self.components[number].reasons(user, item):
                reasons.setdefault(reason.item if reason.item >= 0 else reason.text, reason)
        is_unseen = self.unseen is not None and self.unseen.marks[item]
        return [*[Reason("new")] * bool(is_unseen), *reasons.values()][:_MOST_REASONS]

    def saved(self) -> dict[str, Any]:
        return self.training


def _components(past: Past) -> tuple[Component, ...]:
    fitted = (past.once(kind.fit) for kind in COMPONENTS.values() if kind.share is not None)
    return tuple(component for component in fitted if component is not None)


def _names(components: Sequence[Component]) -> list[str]:
    return [name for component in components for name in component.signals]


def _retrieve(
    components: Sequence[Component], ranking: Array, users: Histories, pool: Pool, count: int
) -> None:
    """Give each component its share of `count`, and what is left to the `ranking`."""
    wanted, shares = pool.sizes + count, np.array([each.share for each in components])
    for component, own in zip(components, (count * shares / shares.sum()).astype(int), strict=True):
        component.retrieve(users, pool, int(own))
    pool.add_best(ranking, wanted - pool.sizes)


def _cuts(past: Past) -> list[int]:
    """Return the times to learn at, a horizon apart. One is enough for a large log."""
    entries, clock = past.census.entries, past.clock
    count = 3 if entries <= SMALL_LOG else 2 if entries <= 4 * SMALL_LOG else 1
    cuts = (clock.now - clock.horizon * number for number in range(1, count + 1))
    return [cut for cut in cuts if cut > past.census.first_seen.min()]


def _train(past: Past, with_unseen: bool) -> dict[str, Any]:
    """Fit the rankers to what followed each cut."""
    cuts, sample = _cuts(past), sample_users(past.log, SMALL_LOG / past.census.entries)
    at_cut = partial(_examples, past, sample, _EXAMPLES // max(len(cuts), 1), with_unseen)
    threads = past.threads if len(past.items.listed) <= _MOST_ITEMS_TWICE else 1
    with ThreadPoolExecutor(threads) as pool:
        found = pool.map(at_cut, cuts)
        tonight = pool.submit(_components, past)
        examples, of_unseen = tuple(zip(*found, strict=True)) or ((), ())
    names = _names(tonight.result())
    ranker = fit_ranker(examples, builtin.in_order(builtin.COEFFICIENTS, names), builtin.BIAS)
    saved = {
        "version": VERSION,
        "horizon_days": past.clock.horizon / DAY,
        "cuts": len(cuts),
        "hits": sum(int(part.hits.sum()) for part in examples),
        "signals": names,
        "ranker": ranker.saved(),
    }
    if with_unseen:
        coefficients = builtin.in_order(
            builtin.FOR_UNSEEN_ITEMS, [*Content.signals, *Habits.signals]
        )
        bias = builtin.BIAS - np.log(past.items.listed.sum())
        saved["unseen_ranker"] = fit_ranker(of_unseen, coefficients, bias).saved()
    return saved


def _examples(
    tonight: Past, sample: Entries, rows: int, with_unseen: bool, cut: int
) -> tuple[Examples, Examples | None]:
    """Return examples for the ranker, and for that of unseen items."""
    past, count = tonight.before(cut), tonight.spec.count()
    after, components = Cut.after(past, sample, count), _components(past)
    seen = after.users.seen
    barred = seen if past.spec.exclude_seen else Ragged.empty(len(after.users))
    retrieve = partial(_retrieve, components, past.once(Popularity.fit).rankings[-1])
    examples = after.examples(
        Pool.empty(past.items.offered, barred, count), retrieve, components, rows
    )
    if not with_unseen:
        return examples, None
    by_content = [each for each in components if isinstance(each, Content | Habits)]
    real = past.items.listed & (past.items.first_seen < tonight.clock.now)  # were on offer by now
    at_random = NewItems.among(past, real).retrieve
    return examples, after.examples(Pool.empty(real, seen, 20), at_random, by_content, rows // 4)
