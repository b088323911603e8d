"""YARN's cluster mode, which starts a driver again after any failure."""

import hashlib
import json
import os
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.sql import SparkSession

from dppspark.app.io.storage import Location

# Set for the driver in cluster mode. The folder lasts as long as the application.
_STAGING = "SPARK_YARN_STAGING_DIR"


def is_retry(spark: SparkSession) -> bool:
    attempt = spark._jsparkSession.sparkContext().applicationAttemptId()
    return attempt.isDefined() and attempt.get() != "1"


def first_seen(spark: SparkSession, key: str, value: Any) -> Any:
    """Return `value`, or on a retry the one that an earlier attempt gave for `key`."""
    if _STAGING not in os.environ:
        return value
    name = hashlib.sha256(key.encode()).hexdigest()
    file = Location.of(spark, os.environ[_STAGING]) / f"dppspark-{name}.json"
    if not file.exists():
        file.write_text(json.dumps(value))
    elif is_retry(spark):
        return json.loads(file.read_text())
    return value


def give_up(reason: str) -> None:
    """End the application as failed, so that YARN reports `reason` and makes no other attempt."""
    if _STAGING not in os.environ or SparkContext._active_spark_context:  # a host's session
        return
    java: Any = SparkContext._jvm
    yarn = java.org.apache.hadoop.yarn
    with suppress(Py4JError):  # the outcome stands, and YARN merely retries
        settings, client = yarn.conf.YarnConfiguration(), yarn.client.api.AMRMClient
        manager = client.createAMRMClient()
        manager.init(settings)
        manager.start()
        manager.unregisterApplicationMaster(
            yarn.api.records.FinalApplicationStatus.FAILED, reason, ""
        )
        manager.stop()
        # Spark deletes this only after what it takes for the last attempt.
        if java.java.lang.System.getProperty("spark.yarn.preserve.staging.files") != "true":
            Location.on(java, settings, os.environ[_STAGING]).delete()
