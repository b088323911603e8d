"""`dppspark tune`: publish the weights that served the latest feedback best."""

from collections.abc import Iterator, Sequence
from datetime import date
from math import isinf

from pydantic import BaseModel
from pyspark.sql import SparkSession
from rich.console import Group
from rich.table import Table
from rich.text import Text

from dppspark.app.config import Config
from dppspark.app.feedback import Holdout
from dppspark.app.nightly.dates import resolve_run_date
from dppspark.app.nightly.plan import components
from dppspark.app.progress import Stages
from dppspark.app.record import save_record
from dppspark.app.secrets import masked
from dppspark.app.tuning import search_of, tuned_as_of
from dppspark.app.weights import weights_table
from dppspark.spark.tuning.objective import Curve, best_point


class Outcome(BaseModel):
    """A setting, and its means on the feedback that it was chosen on."""

    blend: str
    weights: dict[str, float]
    diversity: float
    precision: float
    ild: float

    @classmethod
    def at(cls, curve: Curve, point: int, names: Sequence[str]) -> "Outcome":
        """Describe one point of the curve."""
        return cls(
            blend=str(curve.points.blend[point]),
            weights=dict(zip(names, curve.points.weights[point].tolist(), strict=True)),
            diversity=curve.points.diversity[point],
            precision=curve.precision[point],
            ild=1 - curve.redundancy[point],
        )


class TuneSummary(BaseModel):
    """What was tried and what was chosen.

    Attributes:
        blends: The best of each blend, if several were compared.
        shrinkage: By level, the clicks that the parent counts for; None if it always wins.
    """

    run_date: date
    output: str
    first_day: date
    last_day: date
    users: int
    clicks: int
    points: int
    chosen: Outcome
    top_k: Outcome | None
    blends: list[Outcome]
    shrinkage: dict[str, float | None]
    warnings: list[str]
    seconds: dict[str, float]
    record: str | None = None

    def __rich__(self) -> Group:
        table = Table("", "precision", "ILD", "diversity", "blend", "weights", box=None)
        for label, outcome in self._outcomes():
            shares = [f"{name} {share:.2f}" for name, share in outcome.weights.items() if share]
            numbers = f"{outcome.precision:.4f}", f"{outcome.ild:.3f}", f"{outcome.diversity:g}"
            table.add_row(label, *numbers, outcome.blend, Text(", ".join(shares)))
        headline = f"Published the weights of {self.run_date} to {self.output}"
        warnings = [Text(f"Warning: {warning}", "yellow") for warning in self.warnings]
        return Group(Text(headline, "bold green"), table, Text("\n".join(self._notes())), *warnings)

    def _outcomes(self) -> Iterator[tuple[str, Outcome]]:
        yield "chosen", self.chosen
        if self.top_k:
            yield "top-k", self.top_k
        yield from ((f"best {outcome.blend}", outcome) for outcome in self.blends)

    def _notes(self) -> Iterator[str]:
        yield (
            f"Tried {self.points:,} settings on {self.clicks:,} clicks by {self.users:,} users, "
            f"{self.first_day} to {self.last_day}."
        )
        for level, clicks in self.shrinkage.items():
            if clicks is None:
                yield f"Weights per {level} did not help on held-out clicks, so there are none."
            else:
                yield f"Weights per {level} are shrunk: their parent counts as {clicks:g} clicks."
        yield "These figures flatter the winner. `dppspark evaluate` measures it on unseen days."


def run(spark: SparkSession, config: Config, run_date: date | None) -> TuneSummary:
    """Tune on the days before `run_date`, and replace that date in the weights table."""
    table, stages, names = weights_table(spark, config), Stages(), components(config)
    run_date = resolve_run_date(spark, config, run_date)
    with tuned_as_of(spark, config, run_date, stages) as (tuned, held), stages("publish"):
        table.replace_date(tuned.weights, run_date)
    curve, search, holdout = tuned.curve, search_of(config), Holdout.before(run_date, config)
    compared = search.blends if search.blends and len(search.blends) > 1 else []
    winners = [best_point(curve, search, curve.points.blend == blend) for blend in compared]
    summary = TuneSummary(
        run_date=run_date,
        output=masked(table.output.place),
        first_day=holdout.first_day,
        last_day=holdout.last_day,
        users=tuned.users,
        clicks=tuned.clicks,
        points=len(curve.points),
        chosen=Outcome.at(curve, tuned.best, names),
        top_k=None if curve.top_k is None else Outcome.at(curve, curve.top_k, names),
        blends=[Outcome.at(curve, point, names) for point in winners],
        shrinkage={level: None if isinf(n) else n for level, n in tuned.shrinkage.items()},
        warnings=held.warnings,
        seconds=stages.seconds,
    )
    summary.record = save_record(table, config, run_date, summary)
    return summary
