"""Values too large to broadcast. Their arrays are files that an executor's workers map and share.

A file is named by its content, so a session that shares the same array again stores it once.
"""

import hashlib
import mmap
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
lazy from pyspark import SparkFiles  # a Spark Connect client lacks it

from dppspark.arrays import Array
from dppspark.spark.arrow import serialised

_PIECE_BYTES = 32 * 2**20
_IN_MEMORY_BYTES = 2**20  # a smaller array stays in the pickle


@dataclass(frozen=True)
class Mapped:
    """A pickled value, and the files that hold its large arrays."""

    pickled: bytes
    files: Sequence[str]

    @cached_property
    def value(self) -> Any:
        """The value, on a worker. A page is read when it is used, and copied if written."""
        paths = (file if os.path.isabs(file) else SparkFiles.get(file) for file in self.files)
        return pickle.loads(self.pickled, buffers=[np.memmap(path, mode="c") for path in paths])


class Store:
    """Room on the driver's disk, in which to build a value and from which to share it."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark, self._is_remote = spark, is_remote(spark)
        self._is_local = not self._is_remote and _is_local(spark)
        self._home = None if self._is_remote else _session_folder()
        self._scratch = tempfile.TemporaryDirectory(dir=self._home, prefix="dppspark-")
        self._files: dict[int, Path] = {}  # of the arrays made here, by address

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def collect(self, frame: DataFrame, size: int) -> pa.Table:
        """Return all rows of a frame of about `size` bytes, as a table that lies on disk."""
        folder = tempfile.mkdtemp(dir=self._scratch.name)
        if self._is_local:  # the workers have this disk too
            rows = frame.mapInArrow(partial(_written, folder), "path string").collect()
            paths = [row.path for row in rows]
        else:
            pieces = frame.repartition(size // _PIECE_BYTES + 1, frame.columns[0])
            streams = pieces.mapInArrow(serialised, "stream binary").toLocalIterator(True)
            paths = [_write(folder, row.stream) for row in streams]
        return pa.concat_tables(pa.ipc.open_stream(pa.memory_map(p)).read_all() for p in paths)

    def empty(self, shape: tuple[int, ...], dtype: type) -> Array:
        """Return an array that lies on disk, unless it is small."""
        if (size := int(np.prod(shape)) * np.dtype(dtype).itemsize) < _IN_MEMORY_BYTES:
            return np.empty(shape, dtype)
        with tempfile.NamedTemporaryFile(dir=self._scratch.name, delete=False) as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # so a full disk is an error now, not a crash later
                os.posix_fallocate(file.fileno(), 0, size)
            array: Array = np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size))
        self._files[array.ctypes.data] = Path(file.name)
        return array

    def share(self, value: Any) -> Mapped:
        """Give every executor the large arrays of `value`."""
        files: list[str] = []

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            if (content := np.frombuffer(buffer.raw(), np.uint8)).size >= _IN_MEMORY_BYTES:
                files.append(self._publish(content))
            return content.size < _IN_MEMORY_BYTES

        return Mapped(pickle.dumps(value, 5, buffer_callback=stays_in_pickle), files)

    def _publish(self, content: Array) -> str:
        name = f"dppspark-{_digest(content)}"
        path = Path(self._home or self._scratch.name, name)
        if not path.exists():
            made = self._files.pop(content.ctypes.data, None)
            (made or Path(_write(self._scratch.name, content.data))).rename(path)
            if self._is_remote:
                self._spark.addArtifacts(str(path), file=True)
            elif not self._is_local:
                self._spark.sparkContext.addFile(str(path))
        return str(path) if self._is_local else name


def array_bytes(value: Any) -> int:
    """Return the size of the NumPy and Arrow arrays in a value, without copying them."""
    buffers: list[pickle.PickleBuffer] = []
    pickle.dumps(value, 5, buffer_callback=buffers.append)
    return sum(buffer.raw().nbytes for buffer in buffers)


def is_remote(spark: SparkSession) -> bool:
    """Tell whether a session is one of Spark Connect."""
    return ".connect." in type(spark).__module__


def _digest(content: Array) -> str:
    """Hash bytes on all cores, a piece at a time."""
    pieces = np.split(content, range(_PIECE_BYTES, len(content), _PIECE_BYTES))
    with ThreadPoolExecutor() as pool:
        digests = pool.map(lambda piece: hashlib.sha256(piece).digest(), pieces)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def _is_local(spark: SparkSession) -> bool:
    return str(spark.sparkContext.master).partition("[")[0] == "local"


def _session_folder() -> str:
    """Return a folder under `spark.local.dir` that Spark deletes when the session stops."""
    return SparkFiles.getRootDirectory()


def _written(folder: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        path = _write(folder, b"")
        with pa.ipc.new_stream(path, batch.schema) as writer:
            writer.write_batch(batch)
        yield pa.record_batch([pa.array([path])], names=["path"])


def _write(folder: str, content: Any) -> str:
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(content)
    return file.name
