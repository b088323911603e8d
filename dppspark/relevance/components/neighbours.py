"""Item-to-item neighbours: what else the users of an item like, and most of all lately."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.relevance.components.base import Component, Reason, signed_log, when_liked
from dppspark.relevance.cooccurrence import Counting, Sequences, count_neighbours, latest_likes
from dppspark.relevance.histories import LONG, PROFILE_PARTS, RECENT, Histories
from dppspark.relevance.neighbour_table import NeighbourTable
from dppspark.relevance.past import Past
from dppspark.relevance.pool import Pool

SHRINK = 3
_WINDOW = 50
_OLD_WEIGHT = 0.05


@dataclass(frozen=True)
class TableComponent(Component):
    """Scores an item by its similarities to the items of the user's profile.

    Attributes:
        boost: A factor on each item's sum, for retrieval.
        retrieve_by: The parts of the profile that retrieval adds up.
        phrase: How a reason names the user's item.
    """

    table: NeighbourTable
    boost: Array

    retrieve_by: ClassVar[list[int]] = [LONG, RECENT]
    phrase: ClassVar[str] = "goes with"

    def retrieve(self, users: Histories, pool: Pool, count: int) -> None:
        profiles = users.profiles
        weights = profiles.weights[:, self.retrieve_by].sum(axis=1)
        self.table.retrieve(profiles.items, weights, pool, count, self.boost)

    def score(self, users: Histories, lists: Ragged) -> Array:
        return signed_log(self.table.sums(users.profiles, lists, users.size), 1e-3)

    def reasons(self, user: Histories, item: int) -> list[Reason]:
        weights = user.profiles.weights[:, self.retrieve_by].sum(axis=1).clip(min=0)
        own = self.table.strongest(user.profiles.items.values, weights, item)
        if own < 0:
            return []
        return [Reason(f"{self.phrase} {{item}}, chosen {when_liked(user, own)}", own)]


class Neighbours(TableComponent):
    """A pair counts less for a user with many items, and fades as the neighbour's like ages."""

    signals = tuple(f"neighbours {part}" for part in PROFILE_PARTS)
    share = 0.25

    @classmethod
    def fit(cls, past: Past) -> Self:
        users = past.likers[-1]
        recent = (1 - _OLD_WEIGHT) * past.likers[3] + _OLD_WEIGHT * users
        scales = 1 / (users + SHRINK), (recent + SHRINK) ** -0.3
        table = count_neighbours(past, Counting(_sequences, np.ones(2 * _WINDOW + 1), *scales))
        return cls(table.normalised(users), (past.likers[3] + 1) ** 0.15)


def _sequences(users: Histories) -> Sequences:
    liked = latest_likes(users)
    lengths = np.diff(liked.items.offsets)
    fading = _OLD_WEIGHT + (1 - _OLD_WEIGHT) * np.exp2(-users.clock.ages(liked.last))
    return Sequences(liked.items, fading / np.sqrt(np.repeat(lengths, lengths)), users.users)
