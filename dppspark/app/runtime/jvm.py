"""Starting Spark's JVM quietly, or joining the one that spark-submit started."""

import json
import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from pyspark import SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway

from dppspark.app.runtime.failures import JAVA_VERSIONS
from dppspark.errors import InputError

_JAVA_ADVICE = f"{JAVA_VERSIONS} Install it and set JAVA_HOME to it; scripts/setup.sh does both."
_JAVA_OPTIONS = "spark.driver.extraJavaOptions"
# In a short run, the optimising compiler uses as much processor time as the work does.
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m"
# Java 17 and 21 can report a lack of memory while compression merely delays garbage collection.
_RETRY_ALLOCATION = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions "
    "-XX:GCLockerRetryAllocationCount=100"
)
_HUGE_PAGES = "-XX:+UseTransparentHugePages"
_QUIET_LOG = files("dppspark.app.runtime") / "quiet-log4j2.properties"
_LOG_FILES = ("log4j2.properties", "log4j2.xml")


def start_java(settings: Mapping[str, str], is_small: bool) -> Any:
    """Return the py4j view of this process's JVM, which is launched with `settings` if need be."""
    SparkContext._ensure_initialized(gateway=None if _is_running() else _launch(settings, is_small))
    _quieten(SparkContext._jvm)
    return SparkContext._jvm


@contextmanager
def borrowed_java(settings: Mapping[str, str]) -> Iterator[Any]:
    """Yield the running JVM, or a temporary one, so that the config can still size the real one."""
    if _is_running():
        yield start_java(settings, is_small=True)
        return
    gateway = _launch(settings, is_small=True)
    try:
        yield gateway.jvm
    finally:
        gateway.close()
        gateway.proc.communicate()  # it exits when its input closes


@contextmanager
def properties_file(settings: Mapping[str, str]) -> Iterator[str]:
    """Yield a private file of settings for spark-submit, since anyone can read a command line."""
    defaults = _conf_folder() / "spark-defaults.conf"  # which spark-submit now leaves unread
    with tempfile.TemporaryDirectory() as folder:
        settings = dict(settings)
        if options := settings.get(_JAVA_OPTIONS):
            quoted = (json.dumps(option, ensure_ascii=False) for option in shlex.split(options))
            Path(folder, "java-options").write_text("\n".join(quoted), "utf-8")
            settings[_JAVA_OPTIONS] = json.dumps(f"@{folder}/java-options", ensure_ascii=False)
        # Java reads JSON's escapes.
        lines = "".join(f"\n\n{key}={json.dumps(value)[1:-1]}" for key, value in settings.items())
        file = Path(folder, "spark.properties")
        file.write_bytes((defaults.read_bytes() if defaults.is_file() else b"") + lines.encode())
        yield str(file)


def class_loader(java: Any) -> Any:
    """Return the loader that spark-submit adds the user's jars to."""
    return java.java.lang.Thread.currentThread().getContextClassLoader()


def has_resource(java: Any, name: str) -> bool:
    return class_loader(java).getResource(name) is not None


def _is_running() -> bool:
    return SparkContext._gateway is not None or "PYSPARK_GATEWAY_PORT" in os.environ


def _conf_folder() -> Path:
    return Path(os.environ.get("SPARK_CONF_DIR") or Path(_find_spark_home(), "conf"))


def _launch(settings: Mapping[str, str], is_small: bool) -> Any:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        raise InputError(f"Java was not found{f' in {home}' if home else ''}. {_JAVA_ADVICE}")
    # The JVM takes pyspark for a shell, which would draw bars over our progress.
    settings = {"spark.ui.showConsoleProgress": "false", **settings}
    with properties_file(settings) as file, as_file(_QUIET_LOG) as quiet_log:
        defaults = _launch_defaults(is_small, quiet_log)
        variables = {name: os.environ.get(name, value) for name, value in defaults.items()}
        arguments = variables["PYSPARK_SUBMIT_ARGS"]
        variables["PYSPARK_SUBMIT_ARGS"] = f"--properties-file {shlex.quote(file)} {arguments}"
        try:
            with _environment(variables):
                return launch_gateway()
        except PySparkRuntimeError:
            raise InputError(
                "Spark did not start; its reason is above. Check [spark] in the config. "
                + _JAVA_ADVICE
            ) from None


def _launch_defaults(is_small: bool, quiet_log: Path) -> dict[str, str]:
    """Return environment variables, which Spark ranks below every other way to set these."""
    options = [_RETRY_ALLOCATION, _HUGE_PAGES, *[_QUICK_START] * is_small]
    if not any((_conf_folder() / name).exists() for name in _LOG_FILES):
        options.append(f"-Dlog4j.configurationFile={quiet_log.as_uri()}")
    defaults = {"SPARK_SUBMIT_OPTS": " ".join(options), "PYSPARK_SUBMIT_ARGS": "pyspark-shell"}
    if hasattr(os, "sysconf"):
        gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**30
        defaults["SPARK_DRIVER_MEMORY"] = f"{min(max(gigabytes // 4, 1), 16)}g"
    return defaults


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _quieten(java: Any) -> None:
    """Turn off the log of a JVM that spark-submit started, unless log4j is configured."""
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    properties = ("log4j.configurationFile", "log4j2.configurationFile")
    if any(map(java.java.lang.System.getProperty, properties)):
        return
    if any(has_resource(java, name) for name in _LOG_FILES):
        return
    # Spark loads its own defaults at its first message, so have that happen before ours.
    java.org.apache.spark.SparkConf(False).initializeLogIfNecessary(False, True)
    with as_file(_QUIET_LOG) as path:
        configurator = java.org.apache.logging.log4j.core.config.Configurator
        configurator.reconfigure(java.java.io.File(str(path)).toURI())
