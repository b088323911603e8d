"""Reading our tables with other projects' readers, and no Spark."""

from pathlib import Path

import pyarrow as pa


def read_table(folder, form):
    return {"parquet": _parquet, "delta": _delta, "iceberg": _iceberg}[form](Path(folder))


def _parquet(folder):
    import pyarrow.dataset as ds

    partitioning = ds.partitioning(pa.schema([("run_date", pa.date32())]), flavor="hive")
    return ds.dataset(folder, partitioning=partitioning).to_table()


def _delta(folder):
    from deltalake import DeltaTable, QueryBuilder

    query = QueryBuilder().register("rows", DeltaTable(folder)).execute("SELECT * FROM rows")
    return pa.table(query.read_all())


def _iceberg(folder):
    from pyiceberg.table import StaticTable

    versions = (folder / "metadata").glob("v*.metadata.json")
    latest = max(versions, key=lambda file: int(file.name[1:].partition(".")[0]))
    return StaticTable.from_metadata(str(latest)).scan().to_arrow()
