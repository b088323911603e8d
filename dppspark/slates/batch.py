"""Many users' selection problems, and the slates to be chosen for them."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, plain
from dppspark.compiled import leaf, view
from dppspark.dpp.caps import occupy_all
from dppspark.dpp.kernel import Features
from dppspark.slates.boosts import boosted
from dppspark.slates.constraints import NO_BOOSTS, Constraints, pins_of
from dppspark.slates.floors import Floors
from dppspark.slates.lists import Lists, standardise


class Batch(NamedTuple):
    """Users' standardised candidates, with all that their slates depend on but the strategy."""

    features: Features
    lists: Lists
    constraints: Constraints
    keys: Array  # (users,) uint64

    @property
    def users(self) -> int:
        return len(self.keys)

    def usable_weights(self, weights: Array) -> Array:
        """Return (users, components) weights that leave out what did not score a user.

        If that leaves none, the components that did score them are weighted equally.
        """
        scored = self.lists.scored
        usable = np.where(scored, weights, 0.0)
        usable = np.where(usable.any(axis=1, keepdims=True), usable, scored)
        usable = np.where(usable.any(axis=1, keepdims=True), usable, 1.0)
        return usable / usable.sum(axis=1, keepdims=True)

    def sharpness(self, diversity: float | Array) -> Array:
        """Return each user's `sharpness_of(diversity)`."""
        return sharpness_of(np.broadcast_to(diversity, self.users))

    def relevance(self) -> Array:
        """Return the raw scores after boosts."""
        return boosted(self.lists, self.constraints.boosts)

    def rescored(self, values: Array) -> Batch:
        """Return the batch that ranks by (components, total) `values`. Its raw scores stay."""
        lists = Lists.of(*self.lists[:3])
        standardise(lists, plain(values, np.float64))
        return self._replace(lists=lists)

    def with_hard_rules_only(self) -> Batch:
        """Return the batch without boosts and exploration."""
        floors = self.constraints.floors
        kept = Floors(floors.members[: floors.fixed], floors.least[: floors.fixed], False)
        constraints = self.constraints._replace(floors=kept, boosts=NO_BOOSTS)
        return self._replace(constraints=constraints).rescored(self.lists.raw)


def sharpness_of(diversity: Array) -> Array:
    """Return `(1 - diversity) / diversity`: infinite, for top-k, near 0."""
    each = plain(diversity, np.float64)
    return np.divide(1 - each, each, out=np.full(each.shape, np.inf), where=each > 1e-9)


class Draws(NamedTuple):
    """Slates to be chosen: usually one for each user, but many to tune or find a propensity."""

    owners: Array  # (draws,) users, ascending
    keys: Array  # (draws,)
    weights: Array  # (draws, components)
    sharpness: Array  # (draws,)

    def take(self, chosen: Array) -> Draws:
        """Return some of the draws."""
        return Draws(*(field[chosen] for field in self))


@view
def begin_slate(batch: Batch, user: int, picked: Array) -> Array:
    """Let a user's pins take their room under the caps. Return the places that are left to fill."""
    pins = pins_of(batch.constraints, user)
    occupy_all(batch.constraints.caps, pins, 1)
    return picked[: len(picked) - len(pins)]


@leaf
def end_slate(batch: Batch, user: int, picked: Array) -> None:
    """Return the room that a user's pins have taken, and that which `picked` still hold."""
    occupy_all(batch.constraints.caps, pins_of(batch.constraints, user), -1)
    occupy_all(batch.constraints.caps, picked, -1)
