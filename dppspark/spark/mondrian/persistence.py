"""Fitted models as rows of bytes, so that Spark can store them wherever it stores tables."""

from typing import Any

from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter
from pyspark.sql import DataFrame, SparkSession

_PART_BYTES = 2**23


def bytes_to_frame(spark: SparkSession, data: bytes) -> DataFrame:
    """Return `data` as numbered parts."""
    starts = range(0, len(data), _PART_BYTES)
    parts = [(part, data[start : start + _PART_BYTES]) for part, start in enumerate(starts)]
    return spark.createDataFrame(spark.sparkContext.parallelize(parts, 1), "part int, data binary")


def frame_to_bytes(frame: DataFrame) -> bytes:
    """Undo `bytes_to_frame`."""
    return b"".join(data for _, data in sorted(frame.select("part", "data").collect()))


class ModelWriter(DefaultParamsWriter):
    """Writes the parameters as `pyspark.ml` does, and the model's bytes beside them."""

    instance: Any

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        bytes_to_frame(self.sparkSession, self.instance.to_bytes()).write.parquet(f"{path}/data")


class ModelReader(DefaultParamsReader):
    """Reads what `ModelWriter` wrote."""

    def load(self, path: str) -> Any:
        model = super().load(path)
        model.read_bytes(frame_to_bytes(self.sparkSession.read.parquet(f"{path}/data")), path)
        return model
