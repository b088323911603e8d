"""The Delta and Iceberg connectors that match the installed Spark."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyspark
from platformdirs import user_cache_path
from pyspark.errors import ParseException
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

from dppspark.app.runtime.failures import JAVA_VERSIONS
from dppspark.app.runtime.jvm import class_loader, has_resource, properties_file
from dppspark.app.runtime.progress import Stages
from dppspark.errors import InputError

_COORDINATES = {
    "delta": {
        "4.0": "io.delta:delta-spark_2.13:4.0.1",
        "4.1": "io.delta:delta-spark_4.1_2.13:4.4.1",
        "4.2": "io.delta:delta-spark_4.2_2.13:4.4.1",
        "4.3": "io.delta:delta-spark_4.3_2.13:4.5.0",
    },
    "iceberg": {
        "4.0": "org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.12.0",
        "4.1": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
    },
}
_CLASSES = {
    "delta": "io/delta/tables/DeltaTable.class",
    "iceberg": "org/apache/iceberg/spark/SparkCatalog.class",
}
_EXTENSIONS, _SESSION_CATALOG = "spark.sql.extensions", "spark.sql.catalog.spark_catalog"
_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
_REPOSITORY_SETTINGS = ("spark.jars.repositories", "spark.jars.ivySettings")

LAKE_FORMATS = tuple(_COORDINATES)


def coordinates(form: str) -> str:
    """Return the Maven coordinates of a format's connector for this Spark."""
    known, version = _COORDINATES[form], ".".join(pyspark.__version__.split(".")[:2])
    if version not in known:
        raise InputError(
            f"dppspark knows of no {form} connector for Spark {version}. Use Spark {max(known)} "
            f"(pip install 'pyspark=={max(known)}.*'), or pass one with --packages or --jars. "
            + JAVA_VERSIONS
        )
    return known[version]


def delta_settings(*layers: Mapping[str, str]) -> dict[str, str]:
    """Return what Delta needs, beside the extensions and the catalog that any of `layers` sets."""
    listed = ",".join([*(layer.get(_EXTENSIONS, "") for layer in layers), _DELTA_EXTENSION])
    extensions = dict.fromkeys(listed.replace(",", " ").split())
    has_catalog = any(_SESSION_CATALOG in layer for layer in layers)
    catalog = {} if has_catalog else {_SESSION_CATALOG: _DELTA_CATALOG}
    return {_EXTENSIONS: ",".join(extensions), **catalog}


def has_connector(java: Any, form: str) -> bool:
    return has_resource(java, _CLASSES[form])


def require_connector(spark: SparkSession, form: str) -> None:
    """Raise an `InputError` that says how to add a format's connector, if the session lacks it."""
    if not has_connector(spark._jvm, form):
        raise InputError(
            f'This Spark has no {form} connector. Set format = "{form}" in the config, and on a '
            f"cluster pass --packages {coordinates(form)} to spark-submit."
        )
    if form == "delta" and not _speaks_delta(spark):
        raise InputError(
            f'This session was started without Delta. Set format = "delta" in the config, or on a '
            f"running cluster add {_DELTA_EXTENSION} to {_EXTENSIONS}, and set {_SESSION_CATALOG} "
            f"to {_DELTA_CATALOG}."
        )


def add_connector(java: Any, form: str, settings: dict[str, str]) -> None:
    """Put a connector on the class path of a local JVM that has no Spark context yet.

    `spark.jars.packages` would not do: under spark-submit the JVM starts before the config is read.
    """
    for jar in _jars(form, settings):
        class_loader(java).addURL(java.java.io.File(str(jar)).toURI().toURL())


def _speaks_delta(spark: SparkSession) -> bool:
    """Ask the parser, since some platforms have Delta built in and list no extension."""
    with suppress(ParseException):
        spark._jsparkSession.sessionState().sqlParser().parsePlan("DESCRIBE HISTORY unused LIMIT 1")
        return True
    return False


def _jars(form: str, settings: dict[str, str]) -> list[Path]:
    """Return a connector's jars. Only the first run needs the network."""
    folder = user_cache_path("dppspark") / "connectors" / coordinates(form).replace(":", "_")
    if not folder.exists():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with Stages()(f"fetch the {form} connector"):
            _fetch(form, settings, folder)
    return sorted(folder.glob("*.jar"))


def _fetch(form: str, settings: dict[str, str], folder: Path) -> None:
    """Have spark-submit resolve the connector for an empty job, and keep the jars."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        job = Path(scratch, "empty.py")
        job.touch()
        options = {key: settings[key] for key in _REPOSITORY_SETTINGS if key in settings}
        options |= {"spark.jars.ivy": scratch, "spark.pyspark.python": sys.executable}
        if "spark.jars.ivySettings" not in options:
            # Spark fails on a POM that Maven left in ~/.m2 without its jar, so hide that folder.
            options["spark.driver.extraJavaOptions"] = shlex.quote(f"-Duser.home={scratch}")
        submit = Path(_find_spark_home(), "bin", "spark-submit")
        with properties_file(options | {"spark.jars.packages": coordinates(form)}) as file:
            command = [str(submit), "--master", "local", "--properties-file", file, str(job)]
            fetch = subprocess.run(command, capture_output=True, check=False)
        if fetch.returncode:
            raise InputError(
                f"Cannot fetch {coordinates(form)} from Maven Central. Check the network, set "
                "jars.repositories under [spark] to a mirror, or pass the jars with --jars."
            )
        with suppress(OSError):  # another run got there first
            Path(scratch, "jars").rename(folder)
