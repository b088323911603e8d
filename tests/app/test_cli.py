"""The command line, run in this process on the tests' session."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from click.testing import CliRunner
from pydantic import BaseModel

from dppspark import InputError
from dppspark.app.cli import BATCH_COMMANDS, main, run_job
from dppspark.app.commands import slates
from dppspark.app.runtime.failures import ConflictError
from tests.app.shop import write_shop
from tests.app.tables.readers import read_table


class NoSummary(BaseModel):
    pass


@pytest.fixture
def dppspark(tmp_path):
    config = write_shop(tmp_path)

    def run(command, *settings, options=()):
        arguments = [command, "--config", config, *options, *(f"--set={s}" for s in settings)]
        runner = CliRunner()
        runner.mix_stderr = False  # which click 8.1 needs, to keep stderr apart
        return runner.invoke(main, arguments, catch_exceptions=False)

    return run


def test_every_batch_command_has_a_job():
    for command in BATCH_COMMANDS:
        job = Path(__file__).parents[2] / "jobs" / f"{command.replace('-', '_')}.py"
        assert f'run_job("{command}")' in job.read_text()


def test_a_mistake_in_the_config_needs_no_pyspark(tmp_path):
    script = "import sys; sys.modules['pyspark'] = None; from dppspark.app.cli import main; main()"
    arguments = ["slates", "--config", write_shop(tmp_path), "--set", "slates.kk=3"]
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stderr.startswith("Error: slates.kk: unknown key (did you mean 'k'?)")
    assert run.stderr.count("\n") == 1


def test_backfill_publishes_and_records_each_date(spark, dppspark, tmp_path):
    result = dppspark("slates", options=["--run-date", "2024-02-29", "--through", "2024-03-01"])
    assert result.exit_code == 0, result.output
    days = read_table(tmp_path / "slates", "parquet")["run_date"].to_pylist()
    assert sorted(days) == [date(2024, 2, 29)] * 36 + [date(2024, 3, 1)] * 36
    assert len(list((tmp_path / "slates/_runs").glob("????-??-??.json"))) == 2


def test_backfill_needs_its_first_date(dppspark):
    result = dppspark("slates", options=["--through", "2024-03-01"])
    assert (result.exit_code, "needs a --run-date" in result.stderr) == (2, True)


def test_a_bad_row_deep_in_a_query_gets_one_message(spark, dppspark, tmp_path):
    with (tmp_path / "scores.csv").open("a") as file:
        file.write("1,001,high\n")
    result = dppspark("slates")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: candidates: score holds 'high'")
    assert "Traceback" not in result.output
    assert not (tmp_path / "slates").exists()


@pytest.mark.parametrize(("error", "has_trace"), [(InputError, False), (ZeroDivisionError, True)])
def test_exit_status_and_masking(spark, dppspark, monkeypatch, tmp_path, error, has_trace):
    def fail(spark, config, run_date, **_):
        raise error(f"with {config.items.options['password']}")

    monkeypatch.setattr(slates, "run", fail)
    result = dppspark(
        "slates", "items.options.password=hunter2hunter2", options=[f"--outcome={tmp_path}/o"]
    )
    assert (result.exit_code, "Traceback" in result.stderr) == (1, has_trace)
    outcome = json.loads((tmp_path / "o").read_text())
    assert (outcome["status"], outcome["exit_code"]) == ("failed", 1)
    assert "with ***" in result.stderr
    assert "with ***" in outcome["message"]


def test_a_backfill_goes_on_past_a_conflict(spark, dppspark, monkeypatch, tmp_path):
    def run(spark, config, run_date, **_):
        assert json.loads((tmp_path / "o").read_text())["status"] == "running"
        if run_date.day == 2:
            raise ConflictError("taken", run_date)
        return NoSummary()

    monkeypatch.setattr(slates, "run", run)
    dates = ["--run-date=2024-03-01", "--through=2024-03-03"]
    assert dppspark("slates", options=[*dates, f"--outcome={tmp_path}/o"]).exit_code == 3
    outcome = json.loads((tmp_path / "o").read_text())
    assert (outcome["status"], outcome["conflicts"]) == ("conflict", ["2024-03-02"])
    assert outcome["done"] == ["2024-03-01", "2024-03-03"]


def test_a_mistake_in_the_config_has_an_outcome(spark, dppspark, tmp_path):
    assert dppspark("tune", "slates.kk=3", options=[f"--outcome={tmp_path}/o"]).exit_code == 1
    assert "slates.kk: unknown key" in json.loads((tmp_path / "o").read_text())["message"]


def test_a_job_exits_only_when_it_fails(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(slates, "run", lambda *_, **__: NoSummary())
    arguments = ["slates.py", f"--config={write_shop(tmp_path)}", f"--outcome={tmp_path}/o"]
    monkeypatch.setattr(sys, "argv", arguments)
    run_job("slates")
    assert json.loads((tmp_path / "o").read_text())["status"] == "succeeded"
    arguments.append("--set=slates.k=0")
    with pytest.raises(SystemExit, match="1"):
        run_job("slates")


def test_check_passes_a_good_config_and_writes_nothing(spark, dppspark, tmp_path):
    before = set(tmp_path.rglob("*"))
    result = dppspark("check")
    assert result.exit_code == 0, result.output
    assert "240 rows read, user_id is string" in result.stdout
    assert set(tmp_path.rglob("*")) == before


def test_check_reports_every_problem(spark, dppspark, tmp_path):
    (tmp_path / "events.csv").write_text("user_id,item_id,time\n1,001,3/4/2024\n")
    result = dppspark(
        "check",
        f"events.path={tmp_path}/events.csv",
        "items.embedding=vectr",
        "candidates.scores=scroe",
        f"output.path={tmp_path}/scores.csv/slates",
        "slates.weights=[1, 2]",
    )
    assert result.exit_code == 1
    assert "has 5 problems" in result.stderr
    for advice in ("time_format", "'vector'?", "'score'?", "not a writable folder", "2 for 1"):
        assert advice in result.stderr
