"""Tables whose files only their catalog can reach, and commits by other programs."""

import uuid

import pytest

from dppspark import InputError
from dppspark.app.config.output import Output
from dppspark.app.io.storage import Location
from dppspark.app.publish.tables import open_table
from dppspark.app.publish.tables.delta import DeltaTable
from dppspark.app.publish.tables.iceberg import IcebergTable
from dppspark.app.publish.tables.records import RecordTable
from dppspark.app.runtime.failures import ConflictError
from tests.app.tables.helpers import MONDAY, TUESDAY, publish, slates

pytestmark = pytest.mark.lake

# This catalog keeps its files in memory, under a scheme that Hadoop does not know.
VAULT = {
    "": "org.apache.iceberg.spark.SparkCatalog",
    ".catalog-impl": "org.apache.iceberg.inmemory.InMemoryCatalog",
    ".warehouse": "vault://tables",
}


class Death(BaseException):
    pass


def die(*_):
    raise Death


@pytest.fixture
def vault(spark):
    for key, value in VAULT.items():
        spark.conf.set(f"spark.sql.catalog.vault{key}", value)
    return Output(table=f"vault.recs.slates_{uuid.uuid4().hex}", format="iceberg")


def labels(spark, output):
    table = open_table(spark, output, "slates")
    rows = {row.run_date: row.item_id for row in spark.table(output.table).collect()}
    return rows, table.documents(rows, "record")


@pytest.mark.parametrize("form", ["iceberg", "delta"])
def test_records_follow_the_rows_without_file_access(spark, vault, form, monkeypatch):
    output = vault
    if form == "delta":
        output = Output(table=vault.table.removeprefix("vault."), format=form)
        monkeypatch.setattr(DeltaTable, "_uses_files", False)
        monkeypatch.setattr(Location, "on", die)
    loser = open_table(spark, output, "slates")
    loser.check_writable()
    publish(spark, output, MONDAY, "first")
    with pytest.raises(ConflictError):
        loser.replace_date(slates(spark, "loser"), MONDAY, {"record": "loser"})

    for target, step, label in [
        (type(loser), "_overwrite", "first"),
        (RecordTable, "confirm", "new"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(Death):  # noqa: PT012
            patch.setattr(target, step, die)
            publish(spark, output, MONDAY, "new")
        assert labels(spark, output) == ({MONDAY: label},) * 2

    publish(spark, output, TUESDAY, "next")
    runs = spark.table(f"{output.table}_runs").where("name = 'note.txt'").collect()
    assert sorted((row.text, row.confirmed) for row in runs) == [("new", True), ("next", True)]


def test_another_iceberg_table_of_the_records_name_is_left_alone(spark, vault):
    spark.sql("CREATE NAMESPACE IF NOT EXISTS vault.recs")
    spark.sql(f"CREATE TABLE {vault.table}_runs (id int) USING iceberg")
    with pytest.raises(InputError, match="_runs was not made by dppspark"):
        open_table(spark, vault, "slates").check_writable()


def test_another_programs_iceberg_commit_is_no_conflict(spark, vault, monkeypatch):
    publish(spark, vault, MONDAY, "old")
    check, rewrites = IcebergTable._check_unchanged, []

    def check_then_rewrite(table, day):
        check(table, day)
        if len(rewrites) < 2:  # the second look comes after the snapshot to validate from
            rewrites.append(spark.table(vault.table).writeTo(vault.table).overwritePartitions())

    monkeypatch.setattr(IcebergTable, "_check_unchanged", check_then_rewrite)
    publish(spark, vault, MONDAY, "new")
    assert labels(spark, vault) == ({MONDAY: "new"},) * 2
