"""What a batch of slates must hold, and what it should keep away from (compiled)."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array, Ragged
from dppspark.compiled import compiled, leaf, view
from dppspark.dpp.caps import NO_CAPS, Caps, fits, occupy, occupy_all
from dppspark.slates.floors import NO_FLOORS, Floors

NO_BOOSTS, NO_CONTENT_KEYS = np.empty(0), np.empty(0, np.int64)


class Constraints(NamedTuple):
    pins: Ragged  # each user's pinned catalogue rows, which `settle_pins` has accepted
    pin_slots: Array  # each pin's place in the slate, from 0; -1 for the first free one
    shown: Ragged  # each user's rows that repel softly
    noise: float  # how softly; see `kernel.absorb`
    caps: Caps = NO_CAPS
    floors: Floors = NO_FLOORS
    boosts: Array = NO_BOOSTS  # each catalogue row's factor on relevance, or empty
    content_keys: Array = NO_CONTENT_KEYS  # see `copies`

    @property
    def is_plain(self) -> bool:
        """Whether samples follow the law of their kernel: there are no caps and no floors."""
        return not (len(self.caps.offsets) or len(self.floors.least))

    @classmethod
    def none(cls, users: int) -> Constraints:
        """Return no constraints."""
        nothing = Ragged.empty(users)
        return cls(nothing, nothing.values, nothing, 1.0)


def noise_for(repulsion: float) -> float:
    """Return the noise that leaves a copy of a shown item `1 - repulsion` of its weight."""
    return max((1 - repulsion) / repulsion, 1e-6)


@compiled
def settle_pins(pins: Ragged, slots: Array, excluded: Ragged, caps: Caps, k: int) -> Array:
    """Mark the pins that can be kept, taking them in order.

    A pin gives way to exclusions and caps. It is dropped if it has no usable row, repeats an
    earlier one, asks for a place past k, or finds the slate full.
    """
    keep, kept = np.zeros(len(slots), np.bool_), np.empty(k, np.int32)
    for user in range(len(pins.offsets) - 1):
        count = 0
        for pin in range(pins.offsets[user], pins.offsets[user + 1]):
            row = pins.values[pin]
            good = row >= 0 and count < k and slots[pin] < k and fits(caps, row)
            for entry in range(excluded.offsets[user], excluded.offsets[user + 1]):
                good &= excluded.values[entry] != row
            for earlier in range(count):
                good &= kept[earlier] != row
            if good:
                keep[pin], kept[count], count = True, row, count + 1
                occupy(caps, row, 1)
        occupy_all(caps, kept[:count], -1)
    return keep


@view
def pins_of(constraints: Constraints, user: int) -> Array:
    """Return a user's pinned rows."""
    pins = constraints.pins
    return pins.values[pins.offsets[user] : pins.offsets[user + 1]]


@view
def shown_to(constraints: Constraints, user: int) -> Array:
    """Return the rows that repel a user's candidates."""
    shown = constraints.shown
    return shown.values[shown.offsets[user] : shown.offsets[user + 1]]


@leaf
def context_size(constraints: Constraints, user: int) -> int:
    """Return how many rows a user's kernel is conditioned on."""
    pins, shown = constraints.pins.offsets, constraints.shown.offsets
    return pins[user + 1] - pins[user] + shown[user + 1] - shown[user]


@leaf
def write_context(constraints: Constraints, user: int, rows: Array, noises: Array) -> None:
    """Write the rows that a user's kernel is conditioned on, pins first, and their noises."""
    pins, shown = pins_of(constraints, user), shown_to(constraints, user)
    for slot in range(len(noises)):
        if slot < len(pins):
            rows[slot], noises[slot] = pins[slot], 0.0
        else:
            rows[slot], noises[slot] = shown[slot - len(pins)], constraints.noise


@compiled
def context_of(constraints: Constraints, user: int) -> tuple[Array, Array]:
    """Return what `write_context` writes."""
    size = context_size(constraints, user)
    rows, noises = np.empty(size, np.int32), np.empty(size)
    write_context(constraints, user, rows, noises)
    return rows, noises
