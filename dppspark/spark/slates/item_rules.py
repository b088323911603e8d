"""The rules on items: as columns of the items table, and then as arrays."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from dppspark.arrays import Ragged
from dppspark.dpp.caps import NO_CAPS, Caps
from dppspark.slates.constraints import NO_BOOSTS
from dppspark.slates.floors import NO_FLOORS, Floors
from dppspark.slates.rules import Eligibility, ItemRules, places_of
from dppspark.spark.arrow import floats, lengths, whole_column
from dppspark.spark.columns import named, type_of
from dppspark.spark.slates.eligibility import Verdicts, item_kind, verdicts
from dppspark.spark.slates.rules import OTHER_VALUES, Rules, holds

_UNLIMITED = 2**30


class RuleLimits(NamedTuple):
    """The numbers that go with the `rule_columns`."""

    caps: Sequence[Mapping[str, int]] = ()
    floors: Sequence[int] = ()
    explore: float = 0.0
    verdicts: Verdicts | None = None

    @classmethod
    def of(cls, items: DataFrame, rules: Rules) -> RuleLimits:
        """Gather them. That runs Spark jobs only if `eligible` reads the users' columns."""
        if items not in (known := rules.limits_by_items):
            caps, floors = rules.caps_by_value.values(), [least for *_, least in rules.each_floor()]
            found = verdicts(items, rules) if rules.user_columns else None
            known[items] = cls(list(caps), floors, rules.explore, found)
        return known[items]


def rule_columns(items: DataFrame, rules: Rules) -> list[Column]:
    """Return those of `eligible` or `item_kind`, `cap_N`, `floor_N` and `boost` that are in use."""
    found = {f"cap_{n}": cap_values(items, name) for n, name in enumerate(rules.caps or {})}
    groups = [F.array_contains(cap_values(items, n), value) for n, value, _ in rules.each_floor()]
    for number, inside in enumerate([*groups, *([rules.new_items] if rules.explore else [])]):
        found[f"floor_{number}"] = holds(inside)
    if rules.user_columns:
        found["item_kind"] = item_kind(items, rules)
    elif rules.eligible is not None:
        found["eligible"] = holds(rules.eligible)
    if rules.boosts:
        factors = (F.when(holds(text), float(f)).otherwise(1.0) for text, f in rules.boosts.items())
        found["boost"] = prod(factors, start=F.lit(1.0))
    return [column.alias(name) for name, column in found.items()]


def cap_values(items: DataFrame, name: str) -> Column:
    """Return the values of a column, or of a list column, that a rule counts: not null or empty."""
    column = named(name)
    values = column if isinstance(type_of(items, name), ArrayType) else F.array(column)
    return F.array_remove(F.array_distinct(F.array_compact(values.cast("array<string>"))), "")


def item_rules(items: pa.Table, limits: RuleLimits) -> ItemRules:
    """Return what the rules say of each row of a table with the `rule_columns`."""
    has_boosts = "boost" in items.column_names
    boosts = floats(whole_column(items["boost"]), np.float64) if has_boosts else NO_BOOSTS
    caps, floors = _caps(items, limits.caps), _floors(items, limits)
    return ItemRules(_eligibility(items, limits.verdicts), caps, floors, boosts)


def _caps(items: pa.Table, limits: Sequence[Mapping[str, int]]) -> Caps:
    """Number the values in the columns `cap_0`, `cap_1` and so on, each with its limit."""
    if not limits:
        return NO_CAPS
    rows, groups, room = [], [], np.empty(0, np.int32)
    for index, by_value in enumerate(limits):
        values = whole_column(items[f"cap_{index}"])
        encoded = values.flatten().dictionary_encode()
        rows.append(np.repeat(np.arange(len(items)), lengths(values)))
        groups.append(encoded.indices.to_numpy() + len(room))
        most = np.full(len(encoded.dictionary), by_value.get(OTHER_VALUES, _UNLIMITED), float)
        for value, number in by_value.items():
            if (group := encoded.dictionary.index(value).as_py()) >= 0:
                most[group] = number
        room = np.append(room, np.minimum(most, _UNLIMITED).astype(np.int32))
    owners = np.concatenate(rows)
    by_row = np.concatenate(groups)[np.argsort(owners, kind="stable")]
    return Caps(*Ragged.from_lengths(np.bincount(owners, minlength=len(items)), by_row), room)


def _floors(items: pa.Table, limits: RuleLimits) -> Floors:
    least = [*limits.floors, *([limits.explore] if limits.explore else [])]
    if not least:
        return NO_FLOORS
    members = [items[f"floor_{number}"].to_numpy() for number in range(len(least))]
    return Floors(np.array(members, bool), np.array(least, float), limits.explore > 0)


def _eligibility(items: pa.Table, found: Verdicts | None) -> Eligibility | None:
    """Kind 0 is that of the items that nobody may see."""
    if found is None and "eligible" not in items.column_names:
        return None
    kinds = np.ones(len(items), np.int32)
    if found is not None:
        kinds += places_of(items["item_kind"].to_numpy(), found.item_keys, "items")
    if "eligible" in items.column_names:
        kinds *= items["eligible"].to_numpy()
    user_keys, _, allowed = found or (np.zeros(1, np.int64), None, np.ones((1, 1), bool))
    return Eligibility(user_keys, kinds, np.pad(allowed, ((0, 0), (1, 0))))
