"""Sections that describe a table to write."""

from typing import Literal

from dppspark.app.config.base import Located


class Output(Located):
    """A table partitioned by `run_date`, by path or by catalog name."""

    path: str | None = None
    format: Literal["parquet", "delta", "iceberg"] = "parquet"

    def sibling(self, suffix: str) -> "Output":
        """Return the table beside this one whose name ends in `_suffix`."""
        if self.path:
            return Output(path=f"{self.path.rstrip('/')}_{suffix}", format=self.format)
        name = self.place
        table = f"{name[:-1]}_{suffix}`" if name.endswith("`") else f"{name}_{suffix}"
        return Output(table=table, format=self.format)
