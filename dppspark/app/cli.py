"""The command line, which the files in `jobs/` share."""

import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from dppspark import __version__
from dppspark.app.runtime.failures import ConflictError, user_message
from dppspark.app.runtime.quiet import hide_pyspark_warnings
from dppspark.app.runtime.secrets import masked_message

# Imported late, so that --help and a mistake in the config need no pyspark.
lazy from dppspark.app.config import Config
lazy from dppspark.app.config.load import load_config
lazy from dppspark.app.config.places import with_places
lazy from dppspark.app.runtime.console import print_summary
lazy from dppspark.app.runtime.outcome import Reporter
lazy from dppspark.app.runtime.session import session_for

BATCH_COMMANDS = {
    "slates": "Publish a varied slate for every user.",
    "tune": "Learn blend weights and diversity from feedback.",
    "evaluate": "Compare slates with top-k and other baselines, in an HTML report.",
    "readout": "Measure published slates, and each arm of an experiment, on later events.",
    "similar": "Publish a varied list of similar items for every item.",
    "mondrian-features": "Write a table of Mondrian features.",
    "mondrian-fit": "Fit Mondrian kernel regression and save the model.",
    "mondrian-predict": "Write a saved Mondrian model's predictions.",
}

_DATE: dict[str, Any] = {"type": click.DateTime(["%Y-%m-%d"]), "metavar": "YYYY-MM-DD"}
_config = click.option("--config", "file", required=True, metavar="FILE", help="The TOML config.")
_run_date = click.option("--run-date", help="The date to run for.", **_DATE)
_through = click.option("--through", help="Backfill from --run-date to this date.", **_DATE)
_set = click.option(
    "--set", "overrides", multiple=True, metavar="SECTION.KEY=VALUE", help="Override a setting."
)
_outcome = click.option("--outcome", metavar="FILE", help="Write how the run ended, as JSON.")
_debug = click.option("--debug", is_flag=True, help="Show the stack trace of any error.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Relevant, varied slates and Mondrian kernel regression on Spark."""


def run_job(command: str) -> None:
    """Run one command on the arguments that spark-submit passed on."""
    try:
        main.commands[command].main()
    except SystemExit as ending:
        if ending.code:  # a platform that runs the file in its own Python fails on any exit
            raise


def _add_batch_command(name: str, description: str) -> None:
    @main.command(name, help=description)
    @_config
    @_run_date
    @_through
    @_set
    @_outcome
    @_debug
    def command(
        file: str,
        run_date: datetime | None,
        through: datetime | None,
        overrides: tuple[str, ...],
        outcome: str | None,
        debug: bool,
    ) -> None:
        _execute(name, partial(_load, file), overrides, _dates(run_date, through), debug, outcome)


for _name, _description in BATCH_COMMANDS.items():
    _add_batch_command(_name, _description)


@main.command()
@_config
@click.option("--user", required=True, metavar="ID", help="The user whose slate to explain.")
@_run_date
@_set
@_debug
def explain(
    file: str, user: str, run_date: datetime | None, overrides: tuple[str, ...], debug: bool
) -> None:
    """Replay one user's slate, and say why each item is there."""
    _execute("explain", partial(_load, file), overrides, _dates(run_date), debug, user=user)


@main.command()
@_config
@_run_date
@_set
@_outcome
@_debug
def check(
    file: str,
    run_date: datetime | None,
    overrides: tuple[str, ...],
    outcome: str | None,
    debug: bool,
) -> None:
    """Check the config, the columns and the outputs, without running a job."""
    _execute("check", partial(_load, file), overrides, _dates(run_date), debug, outcome)


@main.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="dppspark-demo",
    show_default=True,
    help="The folder for the generated site and the results.",
)
@_debug
def demo(out: Path, debug: bool) -> None:
    """Generate a small news site, and run the real jobs on it."""
    _execute("demo", lambda _: _command("demo").demo_config(out), (), [None], debug)


def _dates(first: datetime | None, last: datetime | None = None) -> list[date | None]:
    if last is None:
        return [first.date() if first else None]
    if first is None or last < first:
        raise click.UsageError("--through needs a --run-date that is not after it.")
    return [first.date() + timedelta(days) for days in range((last - first).days + 1)]


def _load(file: str, overrides: tuple[str, ...]) -> Config:
    return load_config(file, overrides)


def _command(name: str) -> Any:
    return import_module(f"dppspark.app.commands.{name.replace('-', '_')}")


def _execute(
    name: str,
    configure: Callable[[tuple[str, ...]], Config],
    overrides: tuple[str, ...],
    dates: list[date | None],
    debug: bool,
    outcome: str | None = None,
    **arguments: Any,
) -> None:
    """Run a command, and end with one message for a user's mistake or else the stack trace."""
    hide_pyspark_warnings()
    reporter, settings = Reporter(name, outcome), {}
    try:
        config = configure(overrides)
        settings = config.model_dump()
        _run_dates(name, config, dates, reporter, arguments)
    except Exception as error:
        message = None if debug else user_message(error)
        text = f"Error: {with_places(message, overrides)}" if message else traceback.format_exc()
        text = masked_message(text, settings)
        click.echo(text, err=True)
        reporter.fail(error, text)
        sys.exit(reporter.outcome.exit_code)
    reporter.succeed()


def _run_dates(
    name: str,
    config: Config,
    dates: list[date | None],
    reporter: Reporter,
    arguments: dict[str, Any],
) -> None:
    """Stop at the first date that fails, but not at one that another run has published."""
    session = session_for(config, name)  # first, so that only one thread imports pyspark
    command = ThreadPoolExecutor(1).submit(_command, name)  # imported while the JVM starts
    conflict = None
    with session as spark:
        reporter.start(spark)
        for run_date in dates:
            if len(dates) > 1:
                click.echo(f"Backfill: {run_date}, of {dates[0]} to {dates[-1]}", err=True)
            try:
                summary = command.result().run(spark, config, run_date, **arguments)
            except ConflictError as error:
                reporter.outcome.conflicts.append(error.day)
                conflict = error
                continue
            if day := getattr(summary, "run_date", run_date):
                reporter.outcome.done.append(day)
            print_summary(summary)
    if conflict:
        raise conflict
