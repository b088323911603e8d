"""The validated config: one section per table of the TOML file."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, PrivateAttr

from dppspark.app.config.base import Section
from dppspark.app.config.candidates import CandidatesSection, UserTable
from dppspark.app.config.evaluation import EvaluationSection, ReadoutSection
from dppspark.app.config.experiment import ExperimentSection
from dppspark.app.config.freshness import FreshnessSection
from dppspark.app.config.gates import Gates
from dppspark.app.config.items import ItemsSection
from dppspark.app.config.mondrian import Mondrian
from dppspark.app.config.output import Output
from dppspark.app.config.rules import RulesSection
from dppspark.app.config.similar import SimilarSection
from dppspark.app.config.slates import SlatesSection
from dppspark.app.config.sources import EventsSection
from dppspark.app.config.spark import SparkSettings
from dppspark.app.config.tuning import TuningSection
from dppspark.errors import InputError


class Config(Section):
    """A whole config file. Each command asks for the sections it needs with `require`."""

    events: EventsSection | None = None
    items: ItemsSection | None = None
    candidates: CandidatesSection | None = None
    slates: SlatesSection = SlatesSection()
    rules: RulesSection = RulesSection()
    users: UserTable | None = None
    experiment: ExperimentSection = ExperimentSection()
    freshness: FreshnessSection = FreshnessSection()
    gates: Gates = Gates()
    tuning: TuningSection = TuningSection()
    evaluation: EvaluationSection = EvaluationSection()
    readout: ReadoutSection = ReadoutSection()
    similar: SimilarSection = SimilarSection()
    mondrian: Mondrian | None = None
    output: Output | None = None
    spark: SparkSettings = {}

    _file: str = PrivateAttr("the config")

    @property
    def file(self) -> str:
        """The path of the config file, for messages."""
        return self._file

    @property
    def slate_gates(self) -> Gates:
        """The gates on users' slates. Under `only_seen`, short slates are expected."""
        is_expected = self.candidates is not None and self.candidates.only_seen
        if is_expected and "max_short" not in self.gates.model_fields_set:
            return self.gates.model_copy(update={"max_short": 1.0})
        return self.gates

    @property
    def for_similar(self) -> Self:
        """The config that `similar` reads: no users' own scores, and a basket as the user."""
        events, candidates = self.events, self.candidates
        if events is not None and (basket := self.similar.basket):
            events = events.model_copy(
                update={"columns": events.columns | {"user": basket}, "also": []}
            )
        if candidates is not None:
            candidates = candidates.model_copy(
                update={"path": None, "table": None, "models": {}, "users": None}
            )
        return self.model_copy(update={"events": events, "candidates": candidates})

    def require(self, name: str) -> Any:
        """Return the section called `name`, or raise an `InputError` if the file has none."""
        section = getattr(self, name)
        if section is None:
            raise InputError(f"This command needs a [{name}] section. Add one to {self.file}.")
        return section

    def sections[S: BaseModel](self, kind: type[S]) -> dict[str, S]:
        """Return every section of a kind, however deep, by its dotted key."""
        return {key: found for key, found in _walk(self, "") if isinstance(found, kind)}


def _walk(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    yield key, value
    if isinstance(value, BaseModel | dict):
        for name, child in dict(value).items():
            yield from _walk(child, f"{key}.{name}" if key else name)
    elif isinstance(value, list | tuple):
        for position, child in enumerate(value):
            yield from _walk(child, f"{key}[{position}]")
