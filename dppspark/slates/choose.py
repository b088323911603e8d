"""A slate for every user of a batch: the one path behind `select` and the Spark jobs."""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array
from dppspark.dpp.randomness import multinomial
from dppspark.slates.amend import amend
from dppspark.slates.batch import Batch, Draws
from dppspark.slates.copies import mark_copies
from dppspark.slates.layout import fill, with_pins
from dppspark.slates.rules import unmet_places
from dppspark.slates.spec import SlateSpec


class Slates(NamedTuple):
    rows: Array  # (slates, k) catalogue rows, padded with -1
    sources: Array  # (slates, k) indices into `layout.SOURCES`


def choose_slates(
    batch: Batch, spec: SlateSpec, weights: Array, diversity: float | Array | None = None
) -> Slates:
    """Return each user's slate.

    `weights` is (components,) or (users, components). `diversity` overrides that of the spec, for
    all users or for each.
    """
    sharpness = batch.sharpness(spec.resolved_diversity if diversity is None else diversity)
    owners, usable = np.arange(batch.users), batch.usable_weights(weights)
    return choose_for_draws(batch, spec, Draws(owners, batch.keys, usable, sharpness))


def choose_for_draws(batch: Batch, spec: SlateSpec, draws: Draws) -> Slates:
    """Return the slate of each draw: its strategy's picks, under all the rules."""
    if spec.strategy.draws_component and draws.weights.shape[1] > 1:
        draws = draws._replace(weights=multinomial(draws.weights, 1, draws.keys).astype(np.float64))
    picked = _pick(batch, spec, draws)
    slates = Slates(picked, np.zeros(picked.shape, np.int8))
    fill(batch, draws, spec.mode == "sample", *slates)
    _amend(batch, draws, avoids_copies(spec, draws.sharpness), slates)
    if len(batch.constraints.pins.values):
        return Slates(*with_pins(batch.constraints, draws.owners, *slates))
    return slates


def avoids_copies(spec: SlateSpec, sharpness: Array) -> Array:
    """Say which draws keep true copies apart: those with no stated diversity, unless top-k."""
    return (sharpness < np.inf) & (spec.diversity is None)


def _pick(batch: Batch, spec: SlateSpec, draws: Draws) -> Array:
    """Return the strategy's picks. Top-k needs none, since filling gives it."""
    strategy, pins = spec.strategy, batch.constraints.pins
    has_choice = (np.diff(batch.lists.offsets) > 0) & (np.diff(pins.offsets) < spec.k)
    asked = has_choice[draws.owners] & (draws.sharpness < np.inf)
    picked = np.full((len(asked), spec.k), -1, np.int32)
    if not asked.all():
        picked[asked] = _pick(batch, spec, draws.take(asked))
    elif len(asked) and spec.mode == "sample":
        strategy.sample(batch, draws, picked)
    elif len(asked):
        strategy.pick(batch, draws, spec.window or 0, picked)
    return picked


def _amend(batch: Batch, draws: Draws, apart: Array, slates: Slates) -> None:
    wrong = unmet_places(batch.constraints.floors, slates.rows, draws.keys).any(axis=1)
    wrong &= np.diff(batch.lists.offsets)[draws.owners] > 0  # in an auction, most have no offer
    if apart.any():
        mark_copies(batch, draws.owners, slates.rows, marks := wrong.copy())
        wrong |= marks & apart
    if wrong.any():
        amend(batch, draws, np.flatnonzero(wrong), apart, *slates)
