"""Kill the driver of `dppspark slates` at many moments, and check the table after each.

    python -m scripts.trials.kill_driver [parquet] [delta] [iceberg]

The table has two dates. Each victim tries to replace one with slates of another size and seed, so
the run that follows a kill is itself the next victim. After each kill, another project's reader
must see the old slates or the new ones, whole, and the other date untouched. The last run is left
alone, and must give what an undisturbed run gives. Progress is kept in --work, so an interrupted
trial carries on.
"""

import argparse
import json
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

from scripts.trials.workload import DATE, QUICK_JVM, published, write_workload

KILLS = 20
EVE = str(date.fromisoformat(DATE) - timedelta(1))
VERSIONS = {"A": ["slates.k=5", "slates.seed=1"], "B": ["slates.k=7", "slates.seed=2"]}

# Kills of the table's very first run, which also creates it.
FIRST_RUN = {
    "parquet": ["file:_dppspark/staged/**/*.parquet", "step:2"],
    "delta": ["step:1", "file:_delta_log"],
    "iceberg": ["file:metadata/*.json", "file:metadata/v1.metadata.json"],
}
# Kills of a rerun while it writes and commits. The remaining kills are spread over the run.
PUBLISHING = {
    "parquet": [
        "file:_dppspark/staged/*",
        "file:_dppspark/staged/**/*.parquet",
        *(f"step:{step}" for step in (1, 2, 3, 4, 5, 6)),
        "file:_runs/.*",
    ],
    "delta": [
        "file:run_date=*/*.parquet",
        "file:_delta_log/.*.json*tmp",
        "file:_delta_log/.*.json*",
        "file:_delta_log/[0-9]*.json",
        "file:_delta_log/*.crc",
        "step:1",
        "file:_runs/.*",
    ],
    "iceberg": [
        "file:data/*/*.parquet",
        "file:metadata/*-m0.avro",
        "file:metadata/snap-*.avro",
        "file:metadata/*-*.metadata.json",
        "file:metadata/v*.metadata.json",
        "file:metadata/*version-hint.temp",
        "step:1",
        "file:_runs/.*",
    ],
}


class Trial:
    """The kills of one format, and a log of their outcomes."""

    def __init__(self, work: Path, form: str) -> None:
        self.work, self.form = work, form
        self.config = work / "inputs" / "trial.toml"
        self.table = work / form
        self._log_file = work / f"{form}.jsonl"
        lines = self._log_file.read_text().splitlines() if self._log_file.exists() else []
        self.log = [json.loads(line) for line in lines]
        if not self.config.exists():
            write_workload(self.config.parent)
        self.expected = {version: self._reference(version) for version in VERSIONS}

    def moments(self) -> list[str]:
        """List the runs. Timed kills are given as shares of an undisturbed run."""
        first, publishing = FIRST_RUN[self.form], PUBLISHING[self.form]
        count = KILLS - len(first) - len(publishing)
        timed = [f"share:{(n + 0.5) / count * 0.8:.2f}" for n in range(count)]
        return [*first, "backfill", *timed, *publishing, "rerun"]

    def advance(self) -> bool:
        """Make the next run and check the table. Tell whether there was a run left."""
        if len(self.log) == len(self.moments()):
            return False
        moment = self.moments()[len(self.log)]
        entry = self._undisturbed(moment) if ":" not in moment else self._killed(moment)
        self.log.append(entry := {"moment": moment, **entry})
        with self._log_file.open("a") as file:
            print(json.dumps(entry), file=file)
        print(self.form, *entry.values(), flush=True)
        return True

    def _undisturbed(self, moment: str) -> dict:
        version, dates = "A", ["--run-date", EVE, "--through", DATE]
        if moment == "rerun":
            version, dates = self._other_version(), ["--run-date", DATE]
        run = self._run("never", self.table, self.form, version, dates)
        assert run.returncode == 0, run.stderr
        assert self._state() == version, "the rerun differs from an undisturbed run"
        seconds = sum(map(float, re.findall(r"done in ([\d.]+) s", run.stderr)[:4]))
        return {"outcome": "equal to the reference", "state": version, "seconds": round(seconds, 1)}

    def _killed(self, moment: str) -> dict:
        old, new = self.log[-1]["state"] if self.log else None, self._other_version()
        if moment.startswith("share:"):
            seconds = next(entry["seconds"] for entry in self.log if "seconds" in entry)
            moment = f"time:{float(moment.partition(':')[2]) * seconds:.2f}"
        run = self._run(moment, self.table, self.form, new, ["--run-date", DATE])
        assert run.returncode in (0, -signal.SIGKILL), run.stderr
        if run.returncode == 0:
            return {"outcome": "missed", "state": self._state()}
        time.sleep(0.2)  # the JVM is gone too
        aside = self.table / "_dppspark" / "replaced" / DATE
        is_aside = aside.exists() and not (self.table / f"run_date={DATE}").exists()
        if is_aside:
            assert list(published(aside).values()) == [self.expected[old][DATE]]
        state = old if is_aside else self._state()
        assert state in (old, new)
        outcome = "old, set aside" if is_aside else "old" if state == old else "new"
        return {"outcome": outcome, "state": state, "note": run.stdout.strip()[-60:]}

    def _state(self) -> str | None:
        """Return the version that a reader sees, and fail on anything else."""
        is_backfilled = any(entry["moment"] == "backfill" for entry in self.log)
        try:
            dates = published(self.table, self.form)
        except Exception:
            if is_backfilled:
                raise
            return None  # a killed first run leaves no table
        if is_backfilled or EVE in dates:
            assert dates.get(EVE) == self.expected["A"][EVE], "the other date has changed"
        elif not dates:
            return None
        whole = [name for name, rows in self.expected.items() if rows[DATE] == dates.get(DATE)]
        assert whole, "the date is lost or mixed"
        return whole[0]

    def _other_version(self) -> str:
        return "B" if self.log and self.log[-1]["state"] == "A" else "A"

    def _reference(self, version: str) -> dict:
        table = self.work / f"reference-{version}"
        if not (table / "_runs" / f"{DATE}.json").exists():
            dates = ["--run-date", EVE, "--through", DATE]
            run = self._run("never", table, "parquet", version, dates)
            assert run.returncode == 0, run.stderr
        return published(table)

    def _run(
        self, moment: str, table: Path, form: str, version: str, dates: list[str]
    ) -> subprocess.CompletedProcess:
        # Sharing the classes that one JVM loaded makes each later start much cheaper.
        classes = self.work / f"{form}.jsa"
        sharing = "SharedArchiveFile" if classes.exists() else "ArchiveClassesAtExit"
        settings = [
            *VERSIONS[version],
            f"output.path={table}",
            f"output.format={form}",
            "freshness.churn=false",
            "spark.master=local[1]",
            f"spark.local.dir={self.work / 'scratch'}",
            f"spark.driver.extraJavaOptions={QUICK_JVM} -Xlog:disable -XX:{sharing}={classes}",
        ]
        command = [sys.executable, "-m", "scripts.trials.victim", moment, str(table), "slates"]
        command += ["--config", str(self.config), *dates, *(f"--set={s}" for s in settings)]
        return subprocess.run(command, capture_output=True, text=True, start_new_session=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("formats", nargs="*", default=list(FIRST_RUN))
    parser.add_argument("--work", type=Path, default=Path("build/kill-driver"))
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    for form in options.formats:
        trial = Trial(options.work.resolve(), form)
        while time.monotonic() < deadline and trial.advance():
            pass
        outcomes = Counter(entry["outcome"] for entry in trial.log if ":" in entry["moment"])
        left = len(trial.moments()) - len(trial.log)
        print(f"{form}: {dict(outcomes)}; {left} runs to go")


if __name__ == "__main__":
    main()
