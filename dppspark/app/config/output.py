"""Sections that describe a table to write."""

import re
from typing import Literal

from dppspark.app.config.base import Located


class Output(Located):
    """A table partitioned by `run_date`, by path or by catalog name."""

    path: str | None = None
    format: Literal["parquet", "delta", "iceberg"] = "parquet"

    def sibling(self, suffix: str) -> Output:
        """Return the table beside this one whose name ends in `_suffix`."""
        if self.path:
            path = self.path.rstrip("/")
            is_bucket = re.fullmatch(r"\w+://[^/]+", path)  # a sibling would be another bucket
            beside = f"{path}/_dppspark/{suffix}" if is_bucket else f"{path}_{suffix}"
            return self.model_copy(update={"path": beside})
        name = self.place
        table = f"{name[:-1]}_{suffix}`" if name.endswith("`") else f"{name}_{suffix}"
        return self.model_copy(update={"table": table})
