"""Files on any file system that Spark can reach, through Hadoop and with Spark's credentials."""

import re
import uuid
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyspark import SparkContext
from pyspark.sql import SparkSession

from dppspark.app.runtime.failures import StoreError

# Any other file system is taken for an object store, which renames by copying each file.
_ATOMIC_RENAMES = {"file", "hdfs", "viewfs", "webhdfs", "swebhdfs", "adl"}


@dataclass(frozen=True)
class Location:
    """A file or folder. Make one with `Location.of`."""

    scheme: str
    _java: Any
    _files: Any
    _path: Any

    @classmethod
    def of(cls, spark: SparkSession, path: str) -> Location:
        """Resolve a path or URL as Spark does."""
        return cls.on(spark._jvm, spark._jsparkSession.sessionState().newHadoopConf(), path)

    @classmethod
    def on(cls, java: Any, hadoop_conf: Any, path: str) -> Location:
        """Resolve a path or URL in a JVM that may have no session."""
        is_bucket = re.fullmatch(r"\w+://[^/]+", path)  # Hadoop would take it for the home folder
        hadoop_path = _hadoop(java, "fs.Path")(f"{path}/" if is_bucket else path)
        files = hadoop_path.getFileSystem(hadoop_conf)
        scheme = files.getUri().getScheme()
        if scheme == "file" and "getRawFileSystem" in dir(files):
            files = files.getRawFileSystem()  # writes no checksum files
        return cls(scheme, java, files, files.makeQualified(hadoop_path))

    def __truediv__(self, name: str) -> Location:
        return self._at(_hadoop(self._java, "fs.Path")(self._path, f"./{name}"))

    def __str__(self) -> str:
        return self._path.toString()

    @property
    def name(self) -> str:
        return self._path.getName()

    @property
    def parent(self) -> Location:
        """The folder above. A root is its own."""
        return self._at(self._path.getParent() or self._path)

    @property
    def renames_atomically(self) -> bool:
        return self.scheme in _ATOMIC_RENAMES

    @property
    def local(self) -> Path | None:
        """The path on this machine, or None on any other file system."""
        return Path(self._path.toUri().getPath()) if self.scheme == "file" else None

    @property
    def literal(self) -> str:
        """The URL with glob characters escaped, for Spark's readers."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", str(self))

    def exists(self) -> bool:
        return self._files.exists(self._path)

    def is_folder(self) -> bool:
        return self._files.isDirectory(self._path)

    def size(self) -> int:
        return self._files.getFileStatus(self._path).getLen()

    def children(self) -> Iterator[Location]:
        """Yield the entries of this folder, if there is one."""
        return (self._at(entry.getPath()) for entry in self._entries())

    def sizes(self) -> dict[str, int]:
        """Return the bytes of each entry of this folder, by name."""
        return {entry.getPath().getName(): entry.getLen() for entry in self._entries()}

    def times(self) -> dict[str, float]:
        """Return when each entry of this folder last changed, in seconds by the store's clock."""
        return {e.getPath().getName(): e.getModificationTime() / 1000 for e in self._entries()}

    def matches(self) -> Iterator[Location]:
        """Yield what this location matches when read as a glob."""
        yield from (self._at(entry.getPath()) for entry in self._files.globStatus(self._path) or [])

    def glob(self, pattern: str) -> Iterator[Location]:
        """Yield what matches `pattern` under this folder."""
        return (self._at(_hadoop(self._java, "fs.Path")(self.literal)) / pattern).matches()

    def make_folder(self) -> None:
        self._files.mkdirs(self._path)

    def touch(self) -> None:
        """Make this an empty file that changed just now."""
        self._files.create(self._path).close()

    def delete(self) -> None:
        """Delete this file or folder, if it exists."""
        if not self._files.delete(self._path, True) and self.exists():
            raise StoreError(f"Cannot delete {self}. Check the folder's permissions.")

    def rename(self, target: Location) -> None:
        if not self._files.rename(self._path, target._path):
            raise StoreError(f"Cannot rename {self} to {target}. Check the folder's permissions.")

    def head(self, size: int) -> bytes:
        """Return up to `size` bytes from the start, decompressed as Spark would."""
        codecs = _hadoop(self._java, "io.compress.CompressionCodecFactory")(self._files.getConf())
        codec, stream = codecs.getCodec(self._path), self._files.open(self._path)
        bounded = getattr(self._java, "org.apache.commons.io.input.BoundedInputStream")
        return self._drain(bounded(codec.createInputStream(stream) if codec else stream, size))

    def read_text(self) -> str:
        return self._drain(self._files.open(self._path)).decode()

    def write_text(self, text: str) -> None:
        """Write a whole file, so that a reader sees the old text or the new."""
        if not self.renames_atomically:  # an object appears only once it is whole
            self._write(text)
            return
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        draft._write(text)
        if self.local:  # only a local rename replaces its target unasked
            draft.rename(self)
            return
        rename = _hadoop(self._java, "fs.Options$Rename")
        options = SparkContext._gateway.new_array(rename, 1)  # type: ignore[union-attr]
        options[0] = rename.OVERWRITE
        contexts = _hadoop(self._java, "fs.FileContext")
        context = contexts.getFileContext(self._files.getUri(), self._files.getConf())
        context.rename(draft._path, self._path, options)

    def _write(self, text: str) -> None:
        with closing(self._files.create(self._path)) as stream:
            stream.write(bytearray(text.encode()))

    def _drain(self, stream: Any) -> bytes:
        with closing(stream):
            return bytes(getattr(self._java, "org.apache.commons.io.IOUtils").toByteArray(stream))

    def _entries(self) -> list[Any]:
        return list(self._files.listStatus(self._path)) if self.is_folder() else []

    def _at(self, path: Any) -> Location:
        return replace(self, _path=path)


def _hadoop(java: Any, name: str) -> Any:
    return getattr(java, f"org.apache.hadoop.{name}")  # one call to the JVM, not one for each dot
