"""`dppspark mondrian-features`: publish a table of Mondrian features."""

from datetime import date

from pydantic import BaseModel
from pyspark.sql import SparkSession

from dppspark.app.config import Config
from dppspark.app.mondrian import (
    fit_configured,
    kept_columns,
    place_of,
    read_new,
    read_training,
)
from dppspark.app.nightly.dates import today
from dppspark.app.progress import Stages
from dppspark.app.record import save_record
from dppspark.app.tables import open_table
from dppspark.spark.mondrian.estimators import MondrianFeatures


class FeaturesSummary(BaseModel):
    """What was written. A row is a vector of `size` that holds `value` at its indices."""

    run_date: date
    features: str
    rows: int
    size: int
    value: float
    cells: int
    seconds: dict[str, float]


def run(spark: SparkSession, config: Config, run_date: date | None) -> FeaturesSummary:
    """Number the cells of `mondrian.data`, and replace the run date's features."""
    run_date, stages, section = run_date or today(spark), Stages(), config.require("mondrian")
    table = open_table(spark, place_of(config, "features"), "mondrian_features")
    with stages("read"):
        training = read_training(spark, config, run_date)
        frame = read_new(spark, config, run_date) if section.new_data else training
    kept = kept_columns(section, frame, "indices")
    with stages("find cells"):
        model = fit_configured(MondrianFeatures(scale="minmax"), section, training)
    with stages("featurise and publish"):
        table.replace_date(model.indices(frame, kept), run_date)
        count = table.read([run_date]).count()
    summary = FeaturesSummary(
        run_date=run_date,
        features=table.output.place,
        rows=count,
        size=model.numFeatures,
        value=model.fitted.process.n_trees**-0.5,
        cells=len(model.fitted.cells.keys),
        seconds=stages.seconds,
    )
    save_record(table, config, run_date, summary)
    return summary
