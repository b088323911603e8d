"""Kill an executor, and a Python worker, in the middle of slates, tuning and the Mondrian fit.

    python -m scripts.trials.kill_workers [slates] [tune] [mondrian-fit]

Each job runs undisturbed and then under each kind of kill, on a local cluster of two executors.
Spark must report a failed task, and the job must publish what the undisturbed run did.
"""

import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from importlib import import_module
from pathlib import Path

from pyspark.sql import SparkSession

from dppspark.app.config.load import load_config
from dppspark.app.runtime.session import start_session
from scripts.trials.workload import (
    DATE,
    QUICK_JVM,
    SUFFIXES,
    events_setting,
    largest_gap,
    published,
    write_workload,
)

JOBS = ["slates", "tune", "mondrian-fit"]


def busy_worker() -> dict[str, int] | None:
    """Find a Python worker of our own cluster that is at work, and its executor."""
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,state=,args="], text=True)
    rows = (line.split(None, 3) for line in listing.splitlines())
    processes = {int(pid): (int(parent), state, args) for pid, parent, state, args in rows}
    for pid, (parent, state, args) in processes.items():
        ancestors = [parent]
        while ancestors[-1] in processes and ancestors[-1] != os.getpid():
            ancestors.append(processes[ancestors[-1]][0])
        is_worker = "daemon" in args and parent in processes and processes[parent][2] == args
        if is_worker and state.startswith("R") and ancestors[-1] == os.getpid():
            return {"Python worker": pid, "executor": ancestors[1]}
    return None


def failed_tasks(spark: SparkSession, group: str) -> int:
    context = spark.sparkContext
    # The public tracker shows only a stage's last attempt, and a lost executor causes a new one.
    store = context._jsc.sc().statusStore()
    jobs = context.statusTracker().getJobIdsForGroup(group)
    return sum(store.job(job).numFailedTasks() for job in jobs)


def run_job(spark: SparkSession, job: str, config: Path, output: Path) -> None:
    spark.sparkContext.setJobGroup(str(output), job)
    settings = load_config(config, [events_setting(config), f"output.path={output}"])
    command = import_module(f"dppspark.app.commands.{job.replace('-', '_')}")
    command.run(spark, settings, date.fromisoformat(DATE))


def run_and_kill(spark: SparkSession, job: str, config: Path, output: Path, victim: str) -> int:
    """Run a job, kill until a task fails, and return the number of kills."""
    kills = 0
    with ThreadPoolExecutor() as pool:
        run = pool.submit(run_job, spark, job, config, output)
        while not run.done() and not (kills and failed_tasks(spark, str(output))):
            if found := busy_worker():
                os.kill(found[victim], signal.SIGKILL)
                kills += 1
            with suppress(TimeoutError):
                run.result(timeout=3 if found else 0.02)
        run.result()
    return kills


def compare(spark: SparkSession, job: str, config: Path, calm: Path, stormy: Path) -> str:
    if job != "mondrian-fit":
        assert published(f"{calm}{SUFFIXES[job]}") == published(f"{stormy}{SUFFIXES[job]}")
        return "identical rows"
    for output in (calm, stormy):
        run_job(spark, "mondrian-predict", config, output)
    gap = largest_gap(f"{calm}_predictions", f"{stormy}_predictions")
    assert gap < 1e-6, gap
    return f"predictions within {gap:.1e}"


def main(jobs: list[str]) -> None:
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
    }
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as work, start_session("kills", settings) as spark:
        config = write_workload(Path(work, "inputs"), users=2000)
        for job in jobs:
            calm = Path(work, job)
            run_job(spark, job, config, calm)
            for victim in ("Python worker", "executor"):
                stormy = Path(work, f"{job} {victim}")
                kills = run_and_kill(spark, job, config, stormy, victim)
                failed = failed_tasks(spark, str(stormy))
                assert failed, f"no {victim} was caught at work"
                verdict = compare(spark, job, config, calm, stormy)
                print(f"{job}: {kills} {victim} killed, {failed} tasks failed, {verdict}")


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
