"""Run the `JOBS` with spark-submit on a standalone cluster, and compare with local mode.

    scripts/pack.sh
    scripts/standalone.sh python -m scripts.trials.on_cluster dist/dppspark-env.tar.gz [JOB...]

The executors get dppspark only from the archive. The first step shows that they fail without it.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from scripts.trials.workload import (
    DATE,
    QUICK_JVM,
    SUFFIXES,
    events_setting,
    published,
    write_workload,
)

WORK = Path("build/on-cluster").resolve()
JOBS = [
    "check",
    "slates",
    "tune",
    "evaluate",
    "mondrian_features",
    "mondrian_fit",
    "mondrian_predict",
]


def submit(job: str, place: str, *options: str) -> subprocess.CompletedProcess:
    config = WORK / "inputs" / "trial.toml"
    settings = {
        "spark.pyspark.driver.python": sys.executable,
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.sql.shuffle.partitions": "3",
        "spark.ui.enabled": "false",
    }
    command = ["spark-submit", *options, *(f"--conf={k}={v}" for k, v in settings.items())]
    command += [f"jobs/{job}.py", "--config", str(config), "--run-date", DATE]
    command += [f"--set={events_setting(config)}", f"--set=output.path={WORK / place}"]
    return subprocess.run(command, capture_output=True, text=True)


def succeed(job: str, place: str, *options: str) -> None:
    run = submit(job, place, *options)
    assert run.returncode == 0, run.stdout + run.stderr


def check_bare_executors(master: str) -> None:
    bare = submit("slates", "bare", "--master", master, "--conf=spark.pyspark.python=python3")
    assert "executors' Python lacks dppspark" in bare.stdout + bare.stderr, bare
    print("without the archive: refused, with advice")


def compare_with_local(job: str) -> str:
    if job not in ("slates", "tune"):
        return ""
    succeed(job, "local", "--master", "local[2]")
    suffix = SUFFIXES[job]
    assert published(f"{WORK}/cluster{suffix}") == published(f"{WORK}/local{suffix}")
    return ", with the rows of local mode"


def main(archive: str, *jobs: str) -> None:
    master = os.environ["SPARK_MASTER_URL"]
    write_workload(WORK / "inputs", users=300)
    packed = ["--archives", f"{archive}#env", "--conf=spark.pyspark.python=./env/bin/python"]
    if not jobs or "check" in jobs:
        check_bare_executors(master)
    for job in jobs or JOBS:
        start = time.perf_counter()
        succeed(job, "cluster", "--master", master, *packed)
        seconds = time.perf_counter() - start
        print(f"{job}: ran in {seconds:.0f} s{compare_with_local(job)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
