"""What Spark's catalogs say about a table, and names for Delta and Iceberg tables at a path."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import SparkSession
from pyspark.sql.types import StructField, StructType

from dppspark.app.io.storage import Location
from dppspark.spark.columns import quoted

_PATH_CATALOG = "dppspark_path_"


@dataclass(frozen=True)
class Description:
    """A table's format and folder. Views have neither."""

    provider: str
    location: str


def name_parts(spark: SparkSession, table: str) -> list[str]:
    """Split a table's name with Spark's own parser, which refuses anything but a name."""
    parts = spark._jsparkSession.sessionState().sqlParser().parseMultipartIdentifier(table)
    return [parts.apply(position) for position in range(parts.size())]


def sql_name(spark: SparkSession, table: str) -> str:
    """Return a table's name in a form that is safe inside a statement."""
    return ".".join(map(quoted, name_parts(spark, table)))


def describe(spark: SparkSession, table: str) -> Description:
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {sql_name(spark, table)}").collect()
    facts = {row[0]: row[1] for row in rows}  # the table's details follow its columns
    return Description(facts.get("Provider", "").lower(), facts.get("Location", ""))


def properties(spark: SparkSession, table: str) -> dict[str, str]:
    rows = spark.sql(f"SHOW TBLPROPERTIES {sql_name(spark, table)}").collect()
    return {row["key"]: row["value"] for row in rows}


def create_table(
    spark: SparkSession,
    table: str,
    form: str,
    schema: StructType,
    properties: dict[str, str],
) -> None:
    """Create an empty table partitioned by `run_date`, and its database, unless they exist."""
    parts = name_parts(spark, table)
    namespace = ".".join(map(quoted, parts[:-1]))
    at_path = parts[0].startswith(_PATH_CATALOG)
    if namespace and not at_path and not spark.catalog.databaseExists(namespace):
        spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {namespace}")
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    spark.sql(
        f"CREATE TABLE IF NOT EXISTS {sql_name(spark, table)} ({_columns(schema)}) USING {form} "
        f"PARTITIONED BY (run_date) TBLPROPERTIES ({pairs})"
    )


def add_columns(spark: SparkSession, table: str, fields: Iterable[StructField]) -> None:
    spark.sql(f"ALTER TABLE {sql_name(spark, table)} ADD COLUMNS ({_columns(fields)})")


def _columns(fields: Iterable[StructField]) -> str:
    return ", ".join(f"{quoted(field.name)} {field.dataType.simpleString()}" for field in fields)


def setting(spark: SparkSession, table: str, suffix: str = "") -> str | None:
    """Return `spark.sql.catalog.NAME` or one of its options, for the catalog of a table."""
    first, *rest = name_parts(spark, table)
    is_named = rest and spark.conf.get(f"spark.sql.catalog.{first}", None)
    name = first if is_named else spark.catalog.currentCatalog()
    return spark.conf.get(f"spark.sql.catalog.{name}{suffix}", None)


def namespace_location(spark: SparkSession, table: str) -> str:
    """Return the folder under which a new table would be made."""
    parts = name_parts(spark, table)[:-1] or [spark.catalog.currentDatabase()]
    namespace = ".".join(map(quoted, parts))
    exists = spark.catalog.databaseExists(namespace)
    own = spark.catalog.getDatabase(namespace).locationUri if exists else None
    return own or str(spark.conf.get("spark.sql.warehouse.dir"))


def delta_name(spark: SparkSession, location: Location) -> str:
    return f"delta.{quoted(str(location))}"


def iceberg_name(spark: SparkSession, location: Location) -> str:
    """Name the table at a path, through a Hadoop catalog on the folder above it."""
    warehouse = str(location.parent)
    name = _PATH_CATALOG + hashlib.sha256(warehouse.encode()).hexdigest()[:12]
    for key, value in hadoop_catalog(name, warehouse).items():
        spark.conf.set(key, value)
    return f"{name}.{quoted(location.name)}"


def hadoop_catalog(name: str, warehouse: str) -> dict[str, str]:
    """Return the settings of an Iceberg catalog that is just a folder."""
    key = f"spark.sql.catalog.{name}"
    return {
        key: "org.apache.iceberg.spark.SparkCatalog",
        f"{key}.type": "hadoop",
        f"{key}.warehouse": warehouse,
        f"{key}.cache-enabled": "false",
    }


def delta_version(spark: SparkSession, table: str) -> int | None:
    return spark.sql(f"DESCRIBE HISTORY {sql_name(spark, table)} LIMIT 1").collect()[0]["version"]


def iceberg_snapshot(spark: SparkSession, table: str) -> int | None:
    """Return the id of the current snapshot, or None if nothing was ever written."""
    spark.catalog.refreshTable(table)
    snapshot = properties(spark, table).get("current-snapshot-id", "none")
    return None if snapshot == "none" else int(snapshot)


def at_version(version: int | None) -> dict[str, str]:
    """Return the reader options that hold a table at one version, if it has any."""
    return {} if version is None else {"versionasof": str(version)}


PATH_NAMES = {"delta": delta_name, "iceberg": iceberg_name}
VERSIONS = {"delta": delta_version, "iceberg": iceberg_snapshot}
