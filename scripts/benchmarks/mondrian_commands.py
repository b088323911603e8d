"""The three Mondrian jobs from start to exit, with default settings, on generated tables.

python scripts/benchmarks/mondrian_commands.py DATA [TABLE:LAUNCHER ...]

The tables are small, large and wide. The launchers are command and spark-submit.
"""

import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import duration, print_table, seconds

JOBS = ("fit", "predict", "features")
PROGRAMS = Path(sysconfig.get_path("scripts"))
JOB_FILES = Path(__file__).parents[2] / "jobs"
CONFIG = """
[mondrian]
label = "label"
keep = ["id"]
data = {{ path = "{data}" }}
model = {{ path = "model" }}
predictions = {{ path = "predictions" }}
features = {{ path = "features" }}

[spark]
"spark.master" = "local[2]"
"spark.eventLog.enabled" = "true"
"spark.eventLog.compress" = "false"
"spark.eventLog.dir" = "{logs}"
"""


def orders(rows: int) -> pd.DataFrame:
    """Heavy tails, nulls, a date, and categories of 5 and of 5,000 skewed values."""
    random = np.random.default_rng(0)
    shop, channel = random.zipf(1.3, rows) % 5000, random.integers(5, size=rows)
    price, weight, age = *random.lognormal(3, 2, (2, rows)), random.uniform(18, 80, rows)
    day = random.integers(365, size=rows)
    signal = np.log(price) * (1 + channel) / 6 + np.sin(shop) + np.sin(day / 30) + age / 40
    columns = {
        "price": price,
        "weight": weight,
        "age": np.where(random.random(rows) < 0.1, np.nan, age),
        "day": np.datetime64("2025-01-01") + day,
        "shop": np.char.add("shop ", shop.astype(str)),
        "channel": np.char.add("channel ", channel.astype(str)),
    }
    return pd.DataFrame(columns | {"label": signal + random.normal(0, 0.5, rows)})


def sensors(rows: int, columns: int) -> pd.DataFrame:
    """Many numbers, of which ten bear on the label."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, columns))
    label = np.tanh(values[:, :10]).sum(axis=1) + random.normal(0, 0.5, rows)
    return pd.DataFrame(values).add_prefix("sensor_").assign(label=label)


TABLES = {
    "small": ("2,000 orders, CSV", partial(orders, 2000), "csv"),
    "large": ("500,000 orders, Parquet", partial(orders, 500_000), "parquet"),
    "wide": ("30,000 rows of 200 numbers, Parquet", partial(sensors, 30_000, 200), "parquet"),
}
CASES = [
    "small:command",
    "small:spark-submit",
    "large:command",
    "large:spark-submit",
    "wide:command",
]
# The default lifetime is refused on so many inputs. This is the one that the refusal suggests.
OPTIONS = {("wide", "features"): ["--set", "mondrian.lifetime=0.02"]}


def measure(job: str, launcher: str, data: Path, options: list[str]) -> str:
    """Run one job, and return its time and its number of Spark jobs."""
    logs, config = data.with_name(f"{job}-logs"), data.with_name("config.toml")
    logs.mkdir()
    config.write_text(CONFIG.format(data=data, logs=logs))
    calls: dict[str, list[str | Path]] = {
        "command": [PROGRAMS / "dppspark", f"mondrian-{job}"],
        "spark-submit": [PROGRAMS / "spark-submit", JOB_FILES / f"mondrian_{job}.py"],
    }
    run = partial(subprocess.run, cwd=data.parent, stdout=sys.stderr, check=True)
    time_taken = seconds(lambda: run([*calls[launcher], "--config", config, *options]))
    events = b"".join(file.read_bytes() for file in logs.rglob("*") if file.is_file())
    return f"{duration(time_taken)} ({events.count(b'SparkListenerJobStart')})"


def line(table: str, launcher: str) -> list[str]:
    title, generate, form = TABLES[table]
    with TemporaryDirectory() as folder:
        data = Path(folder, f"data.{form}")
        getattr(generate().reset_index(names="id"), f"to_{form}")(data, index=False)
        times = [measure(job, launcher, data, OPTIONS.get((table, job), [])) for job in JOBS]
    return [title, launcher, *times]


def main(cases: list[str]) -> None:
    header = ["Time (Spark jobs)", "Started by", *(f"`mondrian-{job}`" for job in JOBS)]
    print_table(header, (line(*case.split(":")) for case in cases))


if __name__ == "__main__":
    main(sys.argv[2:] or CASES)
