"""The `[rules]` section."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, TypeAdapter

from dppspark.app.config.base import Section
from dppspark.app.config.sources import Source
from dppspark.slates.settings import Share


class RuleTable(Source):
    """A table of items, by user or for everybody.

    Attributes:
        everyone: Confirms that a table with further columns, but none for the user, is for all.
    """

    everyone: bool = False


class PinTable(RuleTable):
    """A table of pins, with an optional position."""

    roles = ("user", "item", "position")


class Pin(Section):
    """An item that goes in every slate, at `position` (from 1) if that is set."""

    item: int | str
    position: PositiveInt | None = None


def _one_or_more(value: Any) -> Any:
    """Validate as the one form that was meant, so that a mistake is reported once."""
    form: Any = list[RuleTable] if isinstance(value, list) else RuleTable | None
    return TypeAdapter(form).validate_python(value)


class RulesSection(Section):
    """What slates must and must not hold. In SQL, `{run_date}` stands for the date.

    Attributes:
        exclude: Tables of items not to show, per user or, with no user column, for all.
        exclude_items: Ids of items shown to nobody.
        pins: A table of items to show, with optional user and position columns.
        pin_items: Items pinned for everybody.

    See `Rules` for the others.
    """

    exclude: Annotated[RuleTable | list[RuleTable] | None, BeforeValidator(_one_or_more)] = None
    exclude_items: list[int | str] = []
    eligible: str | None = None
    pins: PinTable | None = None
    pin_items: list[Pin] = []
    caps: dict[str, PositiveInt | dict[str, PositiveInt]] = {}
    floors: dict[str, dict[str, PositiveInt]] = {}
    boosts: dict[str, PositiveFloat] = {}
    explore: Share = 0.0
    new_items: str = "new"
    max_share: Annotated[float, Field(gt=0, le=1)] | None = None
    max_slates: str | None = None

    @property
    def sources(self) -> dict[str, RuleTable]:
        """The tables of exclusions and pins, by their names in messages."""
        if isinstance(self.exclude, list):
            found = {f"rules.exclude[{n}]": source for n, source in enumerate(self.exclude)}
        else:
            found = {"rules.exclude": self.exclude} if self.exclude else {}
        return found | ({"rules.pins": self.pins} if self.pins else {})

    @property
    def item_columns(self) -> list[str]:
        """The names of the item columns that the rules read, and the SQL that may name others."""
        optional = [self.eligible, self.max_slates, self.new_items if self.explore else None]
        return [*self.caps, *self.floors, *self.boosts, *filter(None, optional)]
