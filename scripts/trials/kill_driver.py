"""Kill the driver of `dppspark slates` 20 times for each table, on S3 and HDFS.

    source scripts/setup.sh test,iceberg
    python -m scripts.trials.kill_driver [--work FOLDER] [TABLE...]

Each driver first publishes the next night to every table, unaided, past whatever the last kill
left. It then starts to replace that night with other slates, or to publish one more date, and is
stopped at a different write each time. Once it is stopped in every table, it gets SIGKILL.

Another project's reader then checks every date: whole, of one run, and with that run's record.
"""

import argparse
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from scripts.trials import servers
from scripts.trials.lake import CONFIG, TABLES, Lake
from scripts.trials.tripwire import Tripwire
from scripts.trials.workload import DATE, QUICK_JVM, published, write_workload

KILLS = 20
OLD, NEW = 5, 6  # the slates' sizes


class Driver:
    """A victim process, with its JVM."""

    def __init__(self, work: Path, settings: dict[str, str], tripwire: Tripwire) -> None:
        self._tripwire = tripwire
        classes = work / "classes.jsa"  # sharing them makes each later start cheaper
        sharing = "SharedArchiveFile" if classes.exists() else "ArchiveClassesAtExit"
        java_options = f"{QUICK_JVM} -Xlog:disable -XX:{sharing}={classes}"
        self._process = subprocess.Popen(
            [sys.executable, "-m", "scripts.trials.victim"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=(work / "drivers.log").open("a"),
            text=True,
            start_new_session=True,
        )
        self._replies: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        self._send(
            settings
            | {
                "spark.master": "local[4]",  # a stopped task keeps its core
                "spark.default.parallelism": "1",
                "spark.sql.shuffle.partitions": "1",
                "spark.sql.adaptive.enabled": "false",
                "spark.sql.files.maxRecordsPerFile": "200",
                "spark.local.dir": str(work / "scratch"),
                "spark.driver.extraJavaOptions": java_options,
            }
        )

    def publish(
        self, output: dict[str, str], day: str, k: int, name: str = "", limit: int | None = None
    ) -> dict[str, Any]:
        """Run a night until it ends, or until it has made `limit` writes to the table `name`."""
        settings = {"slates.k": k, "slates.mode": "greedy", "freshness.churn": "false"}
        settings |= {f"output.{key}": value for key, value in output.items()}
        arguments = ["slates", f"--config={CONFIG}", f"--run-date={day}"]
        self._tripwire.writes[name] = 0
        if limit is not None:
            self._tripwire.limits[name] = limit
        self._send([arguments + [f"--set={key}={value}" for key, value in settings.items()], limit])
        while name not in self._tripwire.stopped:
            with suppress(queue.Empty):
                reply = json.loads(self._replies.get(timeout=0.2))
                assert not reply.get("status"), f"{name} failed on {day}. See drivers.log."
                return reply | {"writes": reply.get("changes") or self._tripwire.writes[name]}
        return {"stopped": self._tripwire.stopped[name]}

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._tripwire.reset()

    def finish(self) -> None:
        self._process.stdin.close()
        self._process.wait()

    def _send(self, message: Any) -> None:
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _listen(self) -> None:
        for line in self._process.stdout:
            self._replies.put(line)
        self._replies.put('{"status": "died"}')


class Trial:
    """The tables, and the slate sizes that each of their dates may have (None for absent)."""

    def __init__(self, work: Path, lake: Lake, tripwire: Tripwire, names: list[str]) -> None:
        self.work, self.lake, self.tripwire, self.names = work, lake, tripwire, names
        self.allowed: dict[str, dict[str, set[int | None]]] = {name: {} for name in names}
        self.counts: dict[str, Counter[str]] = {name: Counter() for name in names}
        self.references: dict[int, list[dict]] = {}
        self.writes: dict[tuple[str, bool], int] = {}

    def run(self, kills: int) -> None:
        for number in range(-1, kills + 1):
            driver = Driver(self.work, self.lake.settings(self.tripwire.server_port), self.tripwire)
            try:
                self._round(driver, number, kills)
            finally:
                driver.kill()

    def _round(self, driver: Driver, number: int, kills: int) -> None:
        night, extra = (str(date.fromisoformat(DATE) + timedelta(2 * number + n)) for n in (0, 1))
        for name in self.names:
            driver.publish(self.lake.output(name), night, OLD, name)
            self.allowed[name][night] = {OLD}
        if number == -1:
            self._measure(driver, night, extra)
        for name in self.names:
            self._check(name)
        if number in (-1, kills):
            driver.finish()
            return
        is_rerun, stops = number % 4 != 1, {}
        day = night if is_rerun else extra
        for name in self.names:
            # The later writes, which commit, get more of the kills.
            limit = int(self.writes[name, is_rerun] * ((number + 0.5) / kills) ** 0.6)
            stops[name] = driver.publish(self.lake.output(name), day, NEW, name, limit)
            self.allowed[name][day] = {OLD if is_rerun else None, NEW}
        driver.kill()
        for name, stop in stops.items():
            seen = self._size(self.lake.read(name)[0].get(day))
            assert seen in self.allowed[name][day] or name.endswith("parquet"), (name, day, seen)
            state = {OLD: "old", NEW: "new", None: "absent"}.get(seen, seen)
            self.counts[name][state if "stopped" in stop else "missed"] += 1
            print(f"{name} {number + 1}: {state}; before {stop.get('stopped')}", flush=True)

    def _measure(self, driver: Driver, night: str, extra: str) -> None:
        """Make the references on the local disk, and count the writes of undisturbed runs."""
        for k in (OLD, NEW):
            folder = self.work / f"reference-{k}"
            driver.publish({"path": str(folder)}, night, k)
            self.references[k] = published(folder)[night]
        for name in self.names:
            for day in (night, extra):
                run = driver.publish(self.lake.output(name), day, NEW, name)
                self.writes[name, day == night], self.allowed[name][day] = run["writes"], {NEW}
        print("writes of a rerun:", {name: self.writes[name, True] for name in self.names})

    def _check(self, name: str) -> None:
        dates, records = self.lake.read(name)
        assert dates.keys() <= self.allowed[name].keys()
        for day, sizes in self.allowed[name].items():
            size = self._size(dates.get(day))
            assert size in sizes, f"{name}: {day} is {size}"
            assert records.get(day) == size, f"{name}: {day} has another run's record, or none"
            self.allowed[name][day] = {size}

    def _size(self, rows: list[dict] | None) -> int | str | None:
        for k, reference in self.references.items():
            if rows == reference:
                return k
        is_part = rows and any(all(row in r for row in rows) for r in self.references.values())
        assert is_part or not rows, "a date holds the rows of two runs"
        return "partial" if rows else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--kills", type=int, default=KILLS)
    parser.add_argument("--work", type=Path, default=Path("build"))
    options = parser.parse_args()
    work = options.work.resolve() / "kill-driver"
    shutil.rmtree(work, ignore_errors=True)
    write_workload(work / "inputs")
    with servers.s3(work / "s3") as port, servers.hadoop(work / "hadoop") as cluster:
        trial = Trial(work, Lake(work, port, cluster), Tripwire(port), options.tables)
        trial.run(options.kills)
    for name, counts in trial.counts.items():
        print(f"{name}: no date lost or mixed. Just after the kills, readers saw {dict(counts)}.")


if __name__ == "__main__":
    main()
