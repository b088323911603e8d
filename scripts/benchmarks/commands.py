"""Each command as a process of its own on MovieTweetings, beside a Spark process that does nothing.

python scripts/benchmarks/commands.py DATA_FOLDER [COMMAND ...]

Times include Spark's start, and leave out Numba's first compilation.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import duration, print_table, ratio, seconds

ROOT, BIN = Path(__file__).resolve().parents[2], Path(sys.executable).parent
CONFIG = ["--config", str(ROOT / "conf" / "movietweetings.toml"), "--run-date", "2013-09-02"]
# In this order, `explain` finds published slates, and `evaluate` no weights to tune again.
COMMANDS = {
    "check": CONFIG,
    "slates": CONFIG,
    "explain": [*CONFIG, "--user", "1"],
    "evaluate": CONFIG,
    "tune": CONFIG,
    "demo": [],
}
EMPTY = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()
spark.range(2).mapInArrow(lambda batches: batches, "id long").collect()
"""
SCHEDULER_LOG = """
rootLogger.level = off
rootLogger.appenderRef.jobs.ref = jobs
appender.jobs.type = File
appender.jobs.name = jobs
appender.jobs.fileName = scheduler.log
logger.jobs.name = org.apache.spark.scheduler.DAGScheduler
logger.jobs.level = info
"""


def prepare(folder: Path, data: Path) -> None:
    """Make a working folder whose Spark runs on two cores, and logs only its scheduler."""
    folder.mkdir()
    (folder / "data").symlink_to(data.resolve())
    (folder / "empty.py").write_text(EMPTY)
    (folder / "log4j2.properties").write_text(SCHEDULER_LOG)
    (folder / "spark-defaults.conf").write_text("spark.master local[2]\n")


def measure(call: Sequence[str | Path], folder: Path) -> tuple[float, int]:
    """Return the seconds and the Spark jobs of one process."""
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"SPARK_CONF_DIR": str(folder), "PATH": path}
    (log := folder / "scheduler.log").write_text("")
    taken = seconds(
        lambda: subprocess.run(call, cwd=folder, env=environment, stdout=sys.stderr, check=True)
    )
    return taken, len(re.findall(r"Got (?:map stage )?job \d", log.read_text()))


def cells(found: tuple[float, int], empty: tuple[float, int]) -> list[object]:
    return [duration(found[0]), ratio(found[0], empty[0]), found[1]]


def rows(data: Path, scratch: Path, names: Sequence[str]) -> Iterator[list[object]]:
    direct, submitted, first = (scratch / name for name in ("direct", "submitted", "first"))
    for folder in (direct, submitted, first):
        prepare(folder, data)
    if "demo" in names:
        measure([BIN / "dppspark", "demo"], first)  # fills Numba's cache for every command
    empty = measure([sys.executable, "empty.py"], direct)
    empty_job = measure([BIN / "spark-submit", "empty.py"], submitted)
    yield ["One empty Python task", *cells(empty, empty), *cells(empty_job, empty_job)]
    for name in names:
        row = cells(measure([BIN / "dppspark", name, *COMMANDS[name]], direct), empty)
        if (job := ROOT / "jobs" / f"{name}.py").exists():
            call = [BIN / "spark-submit", job, *COMMANDS[name]]
            row += cells(measure(call, submitted), empty_job)
        yield [f"`{name}`", *row, *[""] * (6 - len(row))]


def main(data: str, *names: str) -> None:
    measures = ["Times as long", "Spark jobs"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Process", "As a command", *measures, "Under spark-submit", *measures],
            rows(Path(data), Path(scratch), names or list(COMMANDS)),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
