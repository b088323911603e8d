"""Business rules: what slates must and must not hold."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from numbers import Real
from typing import Any

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.arrays import whole
from dppspark.errors import InputError
from dppspark.slates.settings import Share, check_bounds
from dppspark.spark.columns import named, require_columns, type_of
from dppspark.spark.ids import match_ids

Frames = DataFrame | Sequence[DataFrame] | Mapping[str, DataFrame] | None
ByValue = Mapping[Any, int]
OTHER_VALUES = "*"
_IMPLIED = "_"  # starts the name of an exclusion that the caller did not list


@dataclass(frozen=True)
class Columns:
    """The names of the caller's columns."""

    user: str = "user_id"
    item: str = "item_id"
    features: str = "features"


@dataclass(frozen=True)
class Rules:
    """What slates must and must not hold.

    `exclude`, `pins` and `repel` are each one table of user and item, or several, in a list or by
    name. A table of items alone applies to everyone. Rows with a null id are ignored.

    In a conflict the later rule gives way: exclusions and `eligible`, caps, pins, floors in their
    order, exploration.

    Attributes:
        exclude: Items that are never shown.
        eligible: A condition on the items table, and on `users` as `user.NAME`. An item is shown
            to a user only if it is true.
        pins: Items that are always shown, at their `position` (from 1) if that column has one.
        caps: For some columns of the items table, the most items that may share a value: one
            number, or a number for each of some values, with "*" for the others.
        repel: Items just shown, whose look-alikes lose some of their weight.
        repulsion: The share of its weight that an exact copy of such an item loses.
        floors: For some columns of the items table, the fewest items with each of some values.
        boosts: For some SQL conditions on the items table, a factor on relevance.
        explore: The share of places that go to new items.
        new_items: The condition on the items table that tells a new item.
        users: A table with a row for each user, for `eligible`.
        max_share: No item is in more than this share of the slates.
        max_slates: A column of the items table: the most slates that may hold each item.
    """

    exclude: Frames = None
    eligible: Column | str | None = None
    pins: Frames = None
    caps: Mapping[str, int | ByValue] | None = None
    repel: Frames = None
    repulsion: Share = 0.5
    floors: Mapping[str, ByValue] | None = None
    boosts: Mapping[str, float] | None = None
    explore: Share = 0.0
    new_items: Column | str = "new"
    users: DataFrame | None = None
    max_share: Share | None = None
    max_slates: str | None = None

    def __post_init__(self) -> None:
        check_bounds(self)
        if self.max_share == 0:
            raise InputError("max_share must be above 0, or no item could be shown.")
        caps = self.caps_by_value
        for column, value, least in self.each_floor():
            most = caps.get(column, {}).get(value, caps.get(column, {}).get(OTHER_VALUES, inf))
            if least > most:
                raise InputError(
                    f"The floor on {column!r} asks for {least} items with {value!r}, but the cap "
                    f'allows {most}. Give that value its own cap: {{"{value}": {least}, "*": ...}}.'
                )
        for condition, factor in (self.boosts or {}).items():
            if isinstance(factor, bool) or not (isinstance(factor, Real) and 0 < factor < inf):
                raise InputError(f"The boost on {condition!r} must be above 0, not {factor!r}.")

    @property
    def caps_by_value(self) -> dict[str, dict[str, int]]:
        """Each column's caps, by the text of the value or `OTHER_VALUES`."""
        return {
            column: _by_value(most if isinstance(most, Mapping) else {"*": most}, "cap", column)
            for column, most in (self.caps or {}).items()
        }

    def each_floor(self) -> Iterator[tuple[str, str, int]]:
        """Yield the column, the text of the value and the number of each floor, in order."""
        for column, floors in (self.floors or {}).items():
            if not isinstance(floors, Mapping):
                raise InputError(f'The floor on {column!r} needs a value, as in {{"Private": 2}}.')
            for value, least in _by_value(floors, "floor", column).items():
                yield column, value, least

    @property
    def item_columns(self) -> list[str]:
        """The names of the item columns that the rules read, and the SQL that may name others."""
        return [*self._named_columns(), *map(str, self._conditions().values())]

    @property
    def user_columns(self) -> list[str]:
        """The columns of `users` that `eligible` reads."""
        columns = [] if self.users is None else self.users.columns
        return [name for name in columns if mentions(self.eligible, name, r"\buser\W+")]

    @cached_property
    def limits_by_items(self) -> dict[DataFrame, Any]:
        """What `RuleLimits.of` has found, since retrieval and selection both ask."""
        return {}

    def check(self, items: DataFrame) -> None:
        """Raise an `InputError` if a rule cannot be evaluated on `items`. It reads no data."""
        require_columns(items, self._named_columns(), "items")
        for rule, condition in self._conditions().items():
            rows, advice = items, ""
            if rule == "eligible" and self.users is not None:
                rows = items.crossJoin(self.users.select(F.struct("*").alias("user")))
            elif mentions(condition, "user", after=r"\."):
                advice = " Only eligible sees user.NAME, and it needs the table of users."
            try:
                # Spark Connect would give a filter's schema without looking at its condition.
                rows.where(condition).select(F.lit(0)).schema  # noqa: B018
            except (AnalysisException, ParseException) as error:
                cause = str(error).strip().splitlines()[0]
                raise InputError(
                    f"rules: Spark cannot use {rule} = {condition!r} on the items: {cause}{advice}"
                ) from None

    def tables(self, rule: str, columns: Columns, for_everyone: bool) -> list[DataFrame]:
        """Return the tables of one rule that apply to everyone, or those that apply by user."""
        frames = self._by_name(rule).values() if rule != "repel" or self.repulsion else ()
        return [frame for frame in frames if _is_for_everyone(frame, rule, columns) == for_everyone]

    def named_tables(self) -> dict[str, DataFrame]:
        """Return the tables of exclusions and pins that the caller listed, by name."""
        tables = self._by_name("exclude") | self._by_name("pins")
        return {name: table for name, table in tables.items() if not name.startswith(_IMPLIED)}

    def excluding(
        self, pairs: DataFrame | None, name: str | None = None, columns: Columns | None = None
    ) -> Rules:
        """Also exclude the `pairs` that are not pinned: a pin outranks what merely follows."""
        if pairs is None:
            return self
        columns, tables = columns or Columns(), self._by_name("exclude")
        for keys in [columns.item], [columns.user, columns.item]:
            for pinned in self.tables("pins", columns, for_everyone=len(keys) == 1):
                for key in keys:
                    pinned = match_ids(pinned, key, type_of(pairs, key), "pins")
                pairs = pairs.join(pinned.select(*map(named, keys)), keys, "anti")
        return replace(self, exclude=tables | {name or f"{_IMPLIED}{len(tables)}": pairs})

    def _by_name(self, rule: str) -> dict[str, DataFrame]:
        if isinstance(given := getattr(self, rule), Mapping):
            return dict(given)
        frames = [] if given is None else given if isinstance(given, Sequence) else [given]
        return {f"{rule}[{n}]" if n else rule: frame for n, frame in enumerate(frames)}

    def _named_columns(self) -> list[str]:
        return [*(self.caps or {}), *(self.floors or {}), *filter(None, [self.max_slates])]

    def _conditions(self) -> dict[str, Column | str]:
        found = {"eligible": self.eligible, "new_items": self.new_items if self.explore else None}
        found |= {f"boosts[{number}]": text for number, text in enumerate(self.boosts or {})}
        return {rule: condition for rule, condition in found.items() if condition is not None}


def holds(condition: Column | str) -> Column:
    """Say whether a condition is true, and not false or null."""
    return F.coalesce(F.expr(condition) if isinstance(condition, str) else condition, F.lit(False))


def mentions(
    condition: object, name: str, before: str = r"(?<!\w)", after: str = r"(?!\w)"
) -> bool:
    """Say whether a name stands in the text of a condition, between two patterns."""
    return re.search(before + re.escape(name) + after, str(condition), re.IGNORECASE) is not None


def _by_value(numbers: ByValue, rule: str, column: str) -> dict[str, int]:
    """Check the numbers, and spell the values as Spark does."""
    return {
        str(value).lower() if isinstance(value, bool) else str(value): whole(
            number, f"The {rule} on {column!r}", 1
        )
        for value, number in numbers.items()
    }


def _is_for_everyone(frame: DataFrame, rule: str, columns: Columns) -> bool:
    require_columns(frame, [columns.item], rule)
    known = {columns.item.casefold(), *(["position"] if rule == "pins" else [])}
    others = [name for name in frame.columns if name.casefold() not in known]
    # A user column under another name must not turn one user's rule into everyone's.
    if others and columns.user.casefold() not in map(str.casefold, others):
        raise InputError(
            f"{rule}: no column {columns.user!r} among {', '.join(others)}. Rename the user's "
            f"column, or select only {columns.item!r} if the rows are for all users."
        )
    return not others
