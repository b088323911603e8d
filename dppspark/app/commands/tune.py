"""`dppspark tune`: publish the weights that served the latest feedback best."""

from collections.abc import Iterator
from datetime import date
from math import isinf

from pydantic import BaseModel
from pyspark.sql import SparkSession
from rich.console import Group
from rich.table import Table
from rich.text import Text

from dppspark.app.config import Config
from dppspark.app.feedback import HeldOutPeriod
from dppspark.app.nightly.dates import resolve_run_date
from dppspark.app.publish.record import publish
from dppspark.app.runtime.progress import Stages
from dppspark.app.runtime.secrets import masked
from dppspark.app.tuning import search_of, tuned_as_of
from dppspark.app.weights import weights_table
from dppspark.spark.tuning.objective import Outcome
from dppspark.spark.tuning.run import TuningResult


class TuneSummary(BaseModel):
    """What was tried and what was chosen.

    Attributes:
        others: The default, top-k, the best of each blend compared, and what larger budgets buy.
        is_default: Whether nothing beat what is served without tuning.
        validated: On how many earlier windows the search's winner met the default.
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
    others: dict[str, Outcome]
    is_default: bool
    validated: int
    shrinkage: dict[str, float | None]
    warnings: list[str]
    seconds: dict[str, float]
    record: str | None = None

    def __rich__(self) -> Group:
        table = Table("", "precision", "redundancy", "diversity", "blend", "weights", box=None)
        for label, row in {"chosen": self.chosen, **self.others}.items():
            level = "by budget" if row.diversity is None else f"{row.diversity:g}"
            weights = ", ".join(
                f"{name} {share:.2f}" for name, share in row.weights.items() if share
            )
            numbers = f"{row.precision:.4f}", f"{row.redundancy:.3f}", level
            table.add_row(label, *numbers, row.blend, Text(weights))
        headline = f"Published the weights of {self.run_date} to {self.output}"
        warnings = [Text(f"Warning: {warning}", "yellow") for warning in self.warnings]
        return Group(Text(headline, "bold green"), table, Text("\n".join(self._notes())), *warnings)

    def _notes(self) -> Iterator[str]:
        yield (
            f"Tried {self.points:,} settings on {self.clicks:,} clicks by {self.users:,} users, "
            f"{self.first_day} to {self.last_day}."
        )
        where = f" on {self.validated} earlier windows" if self.validated else ""
        if self.is_default:
            yield f"Nothing did better than the default{where}, so that is what was published."
        elif self.validated:
            yield f"The best of them was also compared with the default{where}."
        for level, clicks in self.shrinkage.items():
            if clicks is None:
                yield f"Weights per {level} did not help on held-out clicks, so there are none."
            else:
                yield f"Weights per {level} are shrunk: their parent counts as {clicks:g} clicks."
        yield "These figures flatter the winner. `dppspark evaluate` measures it on unseen days."


def run(spark: SparkSession, config: Config, run_date: date | None) -> TuneSummary:
    """Tune on the days before `run_date`, and replace that date in the weights table."""
    table, stages = weights_table(spark, config), Stages()
    table.check_writable()
    run_date = resolve_run_date(spark, config, run_date)
    with tuned_as_of(spark, config, run_date, stages) as tuned:
        summary = _summary(tuned, config, run_date, masked(table.output.place), stages)
        with stages("publish"):
            summary.record = publish(table, tuned.weights, run_date, config, summary)
    return summary


def _summary(
    tuned: TuningResult, config: Config, run_date: date, output: str, stages: Stages
) -> TuneSummary:
    period = HeldOutPeriod.before(run_date, config)
    return TuneSummary(
        run_date=run_date,
        output=output,
        first_day=period.first_day,
        last_day=period.last_day,
        users=tuned.users,
        clicks=tuned.clicks,
        points=len(tuned.curve.points),
        chosen=tuned.chosen,
        others=tuned.others,
        is_default=tuned.is_default,
        validated=tuned.validated,
        shrinkage={level: None if isinf(n) else n for level, n in tuned.shrinkage.items()},
        warnings=list(_warnings(tuned.chosen, config)),
        seconds=stages.seconds,
    )


def _warnings(chosen: Outcome, config: Config) -> Iterator[str]:
    search = search_of(config)
    if chosen.diversity == 0 and search.objective == "diversity":
        yield (
            f"No diversity was safely within {search.budget:.0%} of top-k's precision, so these "
            "weights give plain top-k. For varied slates, raise tuning.max_loss."
        )
