"""Replacing a date in each table format, beside that format's plain overwrite of the same rows.

source scripts/setup.sh bench,iceberg
python scripts/benchmarks/table_formats.py [DATA_FOLDER] [--rows 10000 3000000] [--repeats 3]

The rows are generated and cached, so the data folder is not read. Our time includes opening the
table, and its checks of ownership, schema and conflicts.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from harness import duration, print_table, ratio, side_by_side
from pyspark.sql import DataFrame, SparkSession

from dppspark.app.config.output import Output
from dppspark.app.io.catalog import iceberg_name
from dppspark.app.io.storage import Location
from dppspark.app.publish.tables import open_table
from dppspark.app.publish.tables.layout import RUN_DATE, date_literal
from dppspark.app.runtime.session import start_session

DAY = date(2024, 3, 1)
FORMATS = ("parquet", "delta", "iceberg")


def slates(spark: SparkSession, rows: int) -> DataFrame:
    return spark.range(rows).selectExpr(
        "id div 10 AS user_id",
        "pmod(xxhash64(id), 1000000) AS item_id",
        "int(id % 10) + 1 AS rank",
        "'model' AS source",
    )


def plain_write(frame: DataFrame, form: str, folder: Path) -> None:
    """Overwrite the date as the format's own manual would, with no further checks."""
    rows, spark = frame.withColumn(RUN_DATE, date_literal(DAY)), frame.sparkSession
    if form != "iceberg":
        rows.write.save(str(folder), form, "overwrite", RUN_DATE, partitionOverwriteMode="dynamic")
        return
    writer = rows.writeTo(iceberg_name(spark, Location.of(spark, str(folder))))
    if folder.exists():
        writer.overwritePartitions()
    else:
        writer.partitionedBy(rows[RUN_DATE]).create()


def compare(frame: DataFrame, form: str, folder: Path, repeats: int) -> list[str]:
    output = Output.model_validate({"path": str(folder / "ours"), "format": form})
    contenders = {
        "ours": lambda: open_table(frame.sparkSession, output, "slates").replace_date(frame, DAY),
        "plain": lambda: plain_write(frame, form, folder / "plain"),
    }
    ours, plain = side_by_side(contenders, repeats).values()
    return [duration(ours), duration(plain), ratio(ours, plain)]


def rows(spark: SparkSession, sizes: Sequence[int], repeats: int) -> Iterator[list[str]]:
    for size in sizes:
        frame = slates(spark, size).persist()
        for form in FORMATS:
            with tempfile.TemporaryDirectory() as scratch:
                yield [form.title(), f"{size:,}", *compare(frame, form, Path(scratch), repeats)]
        frame.unpersist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 3_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    spark = start_session("table formats", {"spark.master": "local[2]"}, FORMATS)
    header = ["Format", "Rows", "Replacing a date", "Plain overwrite", "Times as long"]
    print_table(header, rows(spark, arguments.rows, arguments.repeats))


if __name__ == "__main__":
    main()
