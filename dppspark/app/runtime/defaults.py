"""The Spark settings that a command uses where the user has set none."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyspark.find_spark_home import _find_spark_home

from dppspark.app.io.catalog import hadoop_catalog
from dppspark.app.runtime.jvm import has_resource

_SQL = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # pandas writes times in nanoseconds
    "spark.sql.legacy.javaCharsets": "true",  # windows-1252 and the like
    "spark.sql.icu.caseMappings.enabled": "false",  # ICU's tables take seconds to load
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.codegen.hugeMethodLimit": "8000",  # Java only interprets a longer method
}
# Otherwise a cached result keeps all its shuffle partitions, and every later stage has as many.
_CLUSTER = {"spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true"}
# On small inputs, planning again after each shuffle, as a job of its own, saves nothing.
_SMALL_RUN = {"spark.sql.adaptive.enabled": "false"}
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA")


def is_local(settings: Mapping[str, str]) -> bool:
    return re.fullmatch(r"local(\[.*\])?", settings["spark.master"]) is not None


def sql_defaults(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the defaults that a session can take at any time."""
    is_sized = is_local(settings) and "spark.sql.shuffle.partitions" not in settings
    return _SQL | ({} if is_sized else _CLUSTER)


def start_defaults(settings: Mapping[str, str], is_small: bool) -> dict[str, str]:
    """Return the defaults of a new session. Each task has as many threads as it has cores."""
    cores = settings.get("spark.task.cpus", "1")
    return {
        "spark.python.sql.dataFrameDebugging.enabled": "false",  # several JVM calls per column
        **{f"spark.executorEnv.{name}_NUM_THREADS": cores for name in _THREAD_VARIABLES},
        # Huge pages make a worker's lookups in large tables several times cheaper.
        "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
        **sql_defaults(settings),
        **(_local_defaults(settings, is_small) if is_local(settings) else {}),
    }


def catalog_defaults(
    java: Any, settings: Mapping[str, str], tables: Mapping[str, str | None]
) -> dict[str, str]:
    """Make catalog names outlive the session: Spark's default catalog is kept in memory."""
    defaults: dict[str, str] = {}
    # Iceberg tables go first, since they may define the catalog that a source is read from.
    for table, form in sorted(tables.items(), key=lambda entry: entry[1] != "iceberg"):
        first, *rest = table.replace("`", "").split(".")
        if first != "spark_catalog" and f"spark.sql.catalog.{first}" in {**defaults, **settings}:
            continue
        if form == "iceberg" and len(rest) > 1 and is_local(settings):
            warehouse = settings.get("spark.sql.warehouse.dir", os.path.abspath("spark-warehouse"))
            defaults |= hadoop_catalog(first, f"{warehouse}/{first}")
        elif has_resource(java, "org/apache/hadoop/hive/conf/HiveConf.class"):
            defaults["spark.sql.catalogImplementation"] = "hive"
    return defaults


def _local_defaults(settings: Mapping[str, str], is_small: bool) -> dict[str, str]:
    threads = re.search(r"\d+", settings["spark.master"].partition(",")[0])
    defaults = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": threads[0] if threads else str(os.cpu_count() or 1),
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",  # listing needs no job
    }
    if _runs_installed_spark(settings):
        defaults["spark.python.daemon.module"] = "dppspark.app.runtime.daemon"
    is_sized = "spark.sql.shuffle.partitions" not in settings
    return defaults | (_SMALL_RUN if is_small and is_sized else {})


def _runs_installed_spark(settings: Mapping[str, str]) -> bool:
    """Tell whether workers will find this very pyspark, and dppspark, without any archive."""
    worker = shutil.which(os.environ.get("PYSPARK_PYTHON", sys.executable)) or ""
    return (
        Path(worker).parent == Path(sys.executable).parent
        and Path(_find_spark_home()) == Path(sysconfig.get_path("purelib"), "pyspark")
        and not settings.get("spark.submit.pyFiles")
    )
