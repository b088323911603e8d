"""The nightly job from events to a published table, at a million users and at a tenth of that.

python scripts/benchmarks/scale.py [DATA_FOLDER] [--users 100000 1000000] [--items N]

Each size has 20 events and 200 candidates a user, and as many items as users unless `--items` says
otherwise. It is generated, so the data folder is not read.
The job runs as a process of its own, and its time includes Spark's start.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import duration, print_table, ratio

EVENTS_PER_USER, TOPICS, DAYS = 20, 200, 60
RUN_DATE, MIDNIGHT = "2024-03-01", 1_709_251_200
CONFIG = """
[events]
path = "events"
[items]
path = "items.parquet"
tags = "tags"
[candidates]
per_user = 200
[output]
path = "slates"
[spark]
"spark.master" = "local[2]"
"spark.driver.memory" = "{memory}"
"""


def generate_events(users: int, each: int = EVENTS_PER_USER, items: int | None = None) -> pa.Table:
    """Make a log with skewed users, two favourite topics each, and a long tail of items."""
    rng, count, per_topic = np.random.default_rng(0), users * each, (items or users) // TOPICS
    activity = rng.lognormal(sigma=1.0, size=users)
    user = np.repeat(
        np.arange(users), 1 + rng.multinomial(count - users, activity / activity.sum())
    )
    favourites = (TOPICS * rng.random((users, 2)) ** 2).astype(np.int64)
    topic = favourites[user, rng.integers(2, size=count)]
    topic = np.where(rng.random(count) < 0.8, topic, rng.integers(TOPICS, size=count))
    item = (per_topic * rng.random(count) ** 3).astype(np.int64) * TOPICS + topic
    seconds = MIDNIGHT - 1 - rng.integers(DAYS * 86_400, size=count)
    return pa.table({"user_id": user, "item_id": item, "time": seconds}).sort_by("time")


def generate_items(items: int, seed: int = 1) -> pa.Table:
    """Give each item its topic's genre and two of 24 at random."""
    genres = np.random.default_rng(seed).integers(24, size=(items, 3))
    genres[:, 0] = np.arange(items) % TOPICS % 24
    names = pa.array([f"genre {number}" for number in range(24)]).take(genres.ravel())
    tags = pa.ListArray.from_arrays(np.arange(items + 1, dtype=np.int32) * 3, names)
    return pa.table({"item_id": np.arange(items), "tags": tags})


def write_inputs(folder: Path, users: int, items: int, memory: str) -> None:
    (folder / "events").mkdir()
    events = generate_events(users, items=items)
    for number, part in enumerate(events.to_batches(users * EVENTS_PER_USER // 8)):
        pq.write_table(pa.table(part), folder / "events" / f"{number}.parquet")
    pq.write_table(generate_items(items), folder / "items.parquet")
    (folder / "nightly.toml").write_text(CONFIG.format(memory=memory))


def run_job(folder: Path) -> tuple[float, dict[str, int]]:
    """Run `dppspark slates`; return its seconds and the peak bytes of each kind of process."""
    command = [Path(sys.executable).with_name("dppspark"), "slates", "--config", "nightly.toml"]
    start, peaks = time.perf_counter(), {"driver": 0, "JVM": 0, "worker": 0}
    job = subprocess.Popen([*command, "--run-date", RUN_DATE], cwd=folder, stdout=sys.stderr)
    while job.poll() is None:
        note_peaks(job.pid, "driver", peaks)
        time.sleep(0.25)
    if job.returncode:
        sys.exit("The job failed.")
    return time.perf_counter() - start, peaks


def note_peaks(pid: int, kind: str, peaks: dict[str, int]) -> None:
    """Raise `peaks` to the resident high-water marks of a process and its descendants (Linux)."""
    with suppress(OSError, IndexError):  # the process has just ended
        status = Path(f"/proc/{pid}/status").read_text()
        if kind == "worker" and "python" not in status.partition("\n")[0]:
            return  # a command that the JVM is starting shows the JVM's memory
        peaks[kind] = max(peaks[kind], 1024 * int(status.split("VmHWM:")[1].split()[0]))
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                note_peaks(int(child), "JVM" if kind == "driver" else "worker", peaks)


def measure(users: int, items: int, memory: str) -> tuple[float, list[str]]:
    """Return the job's time at one size, and the cells that describe the run."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder, users, items, memory)
        taken, peaks = run_job(folder)
        rows = sum(
            pq.read_metadata(file).num_rows for file in folder.glob("slates/run_date=*/*.parquet")
        )
        record = json.loads((folder / "slates" / "_runs" / f"{RUN_DATE}.json").read_text())
    stages = ", ".join(
        f"{name} {value:.0f} s" for name, value in record["summary"]["seconds"].items()
    )
    sizes = [f"{count:,}" for count in (users, items, users * EVENTS_PER_USER, rows)]
    return taken, [*sizes, stages, *(f"{peak / 2**30:.1f} GB" for peak in peaks.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--users", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--items", type=int)
    parser.add_argument("--memory", default="4g", help="the JVM heap, shared by driver and tasks")
    arguments = parser.parse_args()
    runs = [measure(users, arguments.items or users, arguments.memory) for users in arguments.users]
    header = ["Users", "Items", "Events", "Rows published", "Stages", "Peak Python driver"]
    header += [
        f"Peak JVM ({arguments.memory} heap)",
        "Peak Python worker",
        "Time",
        "Against the first",
    ]
    print_table(
        header, ([*cells, duration(taken), ratio(taken, runs[0][0])] for taken, cells in runs)
    )


if __name__ == "__main__":
    main()
