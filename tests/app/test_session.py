"""Sessions as users start them: in processes of their own, and under spark-submit."""

import json
import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from pyspark.find_spark_home import _find_spark_home

from dppspark import InputError
from dppspark.app.commands import slates
from dppspark.app.config import Config
from dppspark.app.config.load import load_config
from dppspark.app.runtime.connectors import delta_settings
from dppspark.app.runtime.session import session_for, settings_in_force
from tests.app.shop import write_shop
from tests.app.tables.readers import read_table
from tests.conftest import QUICK_JVM

pytestmark = pytest.mark.spark
JOB = Path(__file__).parents[2] / "jobs" / "slates.py"

REPORT_SETTINGS = """
import json, sys
from pathlib import Path
from dppspark.app.config.load import load_config
from dppspark.app.runtime.quiet import hide_pyspark_warnings
from dppspark.app.runtime.session import session_for

hide_pyspark_warnings()

def worker(_):
    import os, sys
    return sys.executable, os.environ["OPENBLAS_NUM_THREADS"]

with session_for(load_config(sys.argv[1]), "test") as spark:
    java = spark._jvm.java.lang
    found = {
        "worker": spark.sparkContext.parallelize([0]).map(worker).first(),
        "heap": java.Runtime.getRuntime().maxMemory() >> 20,
        "property": java.System.getProperty("db.pass"),
        "command": java.System.getProperty("sun.java.command"),
    }
    if (file := Path(f"/proc/{spark.sparkContext._gateway.proc.pid}/cmdline")).exists():
        found["command"] = file.read_text()
    print(json.dumps(dict(spark.sparkContext.getConf().getAll()) | found))
"""
SETTINGS = """
[spark]
master = "local[1]"
sql.session.timeZone = "CET"
driver.memory = "900m"
driver.extraJavaOptions = '{quick} "-Ddb.pass=hunter #1"'
executorEnv.DB_PASS = 'hunter\\2 é='
eventLog = {{ enabled = true, compress = false, dir = "{log}" }}
"""


def run(command, folder, **variables):
    """Run a command without the variables that the tests' own session set."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK", "SPARK"))}
    environment = inherited | {"SPARK_LOCAL_IP": "127.0.0.1", **variables}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def submit(folder, options, arguments):
    command = [
        *(Path(_find_spark_home(), "bin", "spark-submit"), "--driver-java-options", QUICK_JVM),
        *(*options, JOB, "--config", folder / "shop.toml", "--run-date", "2024-01-01", *arguments),
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = run(command, folder, PATH=path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert ".py:" not in result.stdout + result.stderr  # as a warning of Python's would have
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """What a session reports, whose config was read through Hadoop, and its event log."""
    folder, log = tmp_path_factory.mktemp("conf"), tmp_path_factory.mktemp("log")
    defaults = "spark.sql.shuffle.partitions 17\nspark.driver.memory 2g"
    (folder / "spark-defaults.conf").write_text(defaults)
    config = folder / "nightly.toml"
    config.write_text(SETTINGS.format(quick=QUICK_JVM, log=log.as_uri()), "utf-8")
    command = [sys.executable, "-c", REPORT_SETTINGS, config.as_uri()]
    result = run(command, folder, SPARK_CONF_DIR=str(folder))
    from_java = ("WARNING: Using incubator modules", "WARNING: package sun.security.action")
    assert [line for line in result.stderr.splitlines() if not line.startswith(from_java)] == []
    events = b"".join(file.read_bytes() for file in log.rglob("*") if file.is_file())
    return json.loads(result.stdout) | {"events": events}


def test_the_config_beats_spark_defaults_which_beat_ours(started):
    assert started["spark.sql.shuffle.partitions"] == "17"
    assert 800 < started["heap"] <= 900
    assert started["spark.sql.session.timeZone"] == "CET"
    assert started["spark.ui.enabled"] == "false"
    assert started["worker"] == [sys.executable, "1"]


def test_secrets_reach_spark_but_not_its_command_line_or_event_log(started):
    assert started["spark.executorEnv.DB_PASS"] == "hunter\\2 é="
    assert started["property"] == "hunter #1"
    assert "SparkSubmit" in started["command"]
    assert "hunter" not in started["command"]
    assert b"DB_PASS" in started["events"]
    assert b"hunter" not in started["events"]


def test_a_missing_config_url_gets_hadoops_reason(spark, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the config file:.*does not exist"):
        load_config((tmp_path / "none.toml").as_uri())


def test_a_running_session_takes_the_settings_and_is_left_as_it_was(spark, capsys):
    zone, partitions = "spark.sql.session.timeZone", "spark.sql.shuffle.partitions"
    settings = {partitions: "7", "spark.hadoop.fs.s3a.x": "y", "spark.master": "yarn"}
    before = spark.conf.get(partitions)
    spark.conf.unset(zone)
    try:
        with session_for(Config(spark=settings), "test") as held:
            assert held is spark
            assert spark.conf.get(zone, None) == "UTC"
            assert spark._jsparkSession.sessionState().newHadoopConf().get("fs.s3a.x") == "y"
            assert settings_in_force(spark, settings) == settings | {"spark.master": "local[2]"}
        assert (spark.conf.get(zone, None), spark.conf.get(partitions)) == (None, before)
    finally:
        spark.conf.set(zone, "UTC")
    assert "[spark] cannot set spark.master." in capsys.readouterr().err


def test_a_running_connect_session_is_refused(spark, monkeypatch):
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # as starting one does
    with pytest.raises(InputError, match="classic Spark session"), session_for(Config(), "test"):
        pass


def test_tasks_and_files_follow_the_data_and_not_the_shuffle_partitions(spark, tmp_path):
    settings = {"spark.sql.shuffle.partitions": "200"}
    config = load_config(write_shop(tmp_path, users=500)).model_copy(update={"spark": settings})
    tracker = spark.sparkContext.statusTracker()
    before = set(tracker.getJobIdsForGroup())
    with session_for(config, "test"):
        slates.run(spark, config, date(2024, 1, 1))
    jobs = map(tracker.getJobInfo, set(tracker.getJobIdsForGroup()) - before)
    stages = [tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds]
    assert 0 < sum(stage.numCompletedTasks for stage in stages if stage) < 100
    assert len(list((tmp_path / "slates").rglob("*.parquet"))) <= 2


KILLS_ITS_JVM = """
from pyspark import SparkContext
from dppspark.app.cli import main
from dppspark.app.commands import slates

def kill(inputs, _):
    SparkContext._gateway.proc.kill()
    inputs.users.count()

slates.count_inputs = kill
main()
"""


def test_a_killed_jvm_gets_one_message(tmp_path):
    command = [sys.executable, "-c", KILLS_ITS_JVM, "slates", "--config", write_shop(tmp_path)]
    result = run(command, tmp_path)
    assert result.returncode == 1
    assert "Error: Spark's JVM was killed" in result.stderr.strip().splitlines()[-1], result.stderr


def test_missing_java_gets_one_message(tmp_path):
    script = "from dppspark.app.cli import main; main()"
    command = [sys.executable, "-c", script, "slates", "--config", write_shop(tmp_path)]
    result = run(command, tmp_path, JAVA_HOME=str(tmp_path))
    assert result.returncode == 1
    assert result.stderr.startswith("Error: Java was not found")


@pytest.mark.lake
def test_under_spark_submit_delta_joins_the_clusters_extensions_and_the_log_is_quiet(tmp_path):
    write_shop(tmp_path)
    own = ["--conf", "spark.sql.extensions=org.example.Audit"]  # Spark passes over a missing one
    output = submit(tmp_path, own, ["--set", "output.format=delta"])
    assert read_table(tmp_path / "slates", "delta").num_rows == 36
    assert " INFO " not in output
    assert len(output.splitlines()) < 40


def test_no_extension_or_session_catalog_is_displaced():
    config = {"spark.sql.extensions": "a.A", "spark.sql.catalog.spark_catalog": "c.C"}
    assert delta_settings(config, {"spark.sql.extensions": "b.B, a.A"}) == {
        "spark.sql.extensions": "a.A,b.B,io.delta.sql.DeltaSparkSessionExtension"
    }


def test_two_executors_give_the_slates_of_local_mode(spark, tmp_path):
    config = write_shop(tmp_path, users=200)
    cluster = [
        *("--master", "local-cluster[2,1,1024]", "--conf", "spark.sql.shuffle.partitions=5"),
        *("--conf", f"spark.executor.extraJavaOptions={QUICK_JVM}"),
        *("--conf", "spark.scheduler.minRegisteredResourcesRatio=1", "--total-executor-cores", "2"),
        *("--conf", "spark.ui.enabled=false", "--conf", "spark.executorEnv.HOME=/dev/null"),
    ]
    submit(tmp_path, cluster, [])
    slates.run(spark, load_config(config, [f"output.path={tmp_path}/local"]), date(2024, 1, 1))

    order = [("user_id", "ascending"), ("rank", "ascending")]
    tables = [read_table(tmp_path / name, "parquet").sort_by(order) for name in ("slates", "local")]
    assert tables[0].num_rows == 600
    assert tables[0].to_pylist() == tables[1].to_pylist()
