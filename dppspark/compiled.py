"""Numba decorators, with a cache that is safe on executors.

Numba's own cache goes stale when a callee in another file changes, and fails when a file is cut
short, the package is zipped or HOME is unusable. This one is keyed by the text of every module that
a function can reach, and lives in the first writable folder. With no such folder, each process
compiles for itself.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

_numba: Any = numba  # its stubs leave out the options and settings used here

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

# The subpackages whose compiled code each one may call. A test holds the imports to this.
_IMPORTS = {
    "slates": ("dpp",),
    "tuning": ("dpp", "slates"),
    "relevance": ("dpp", "slates"),
    "spark": ("dpp", "slates", "tuning", "relevance", "mondrian"),
}


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile an entry point that Python calls, and keep the machine code on disk."""
    dispatcher = _numba.njit(nogil=True, **_OPTIONS)(function)
    if not _numba.config.DISABLE_JIT and cache_folder() is not None and not function.__closure__:
        dispatcher._cache = _DiskCache(function)
    return dispatcher


def step[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only compiled code calls. It has no Python wrapper to build."""
    return _numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def leaf[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a step of a hot loop. It allocates nothing, so it counts no references to arrays."""
    return _numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


def view[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a step that returns views of its arguments, which a leaf cannot safely do.

    It becomes part of its caller, and so counts references only if the caller does.
    """
    return _numba.njit(no_cpython_wrapper=True, inline="always", **_OPTIONS)(function)


@cache
def cache_folder() -> Path | None:
    """Return the first candidate folder that is writable and this user's own."""
    for folder in _candidate_folders():
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            # The cache holds pickles, so a folder that another user planted must not be read.
            if folder.lstat().st_uid == _user_id():
                return folder
    return None


def _candidate_folders() -> Iterator[Path]:
    if _numba.config.CACHE_DIR:
        yield Path(_numba.config.CACHE_DIR, "dppspark")
    with suppress(RuntimeError):  # no home folder
        if (home_cache := user_cache_path("dppspark")).is_absolute():
            yield home_cache
    yield Path(tempfile.gettempdir(), f"dppspark-{_user_id()}")


def _user_id() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


@cache
def _source_digest(topic: str) -> str:
    """Hash every module of a top-level subpackage, and of those that it may import."""
    digest, root = hashlib.sha256(numba.__version__.encode()), files("dppspark")
    shared = [entry for entry in root.iterdir() if entry.is_file() and entry.name != "__init__.py"]
    folders = [root / name for name in (*_IMPORTS.get(topic, ()), topic)]
    for module in _modules([*shared, *folders]):
        digest.update(module.read_bytes())
    return digest.hexdigest()[:16]


def _modules(entries: Iterable[Traversable]) -> Iterator[Traversable]:
    for entry in sorted(entries, key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _modules(entry.iterdir())
        elif entry.name.endswith(".py"):
            yield entry


class _DiskCache(caching.NullCache):
    """The machine code of one function: a file for each signature and kind of processor.

    With no index to share, processes cannot undo each other's writes. A file starts with its
    checksum, and one that is missing or damaged, or cannot be written, only costs a compilation.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._folder = f"{cache_folder()}/{_source_digest(self._name.split('.')[1])}"
        self._identity = function.__code__.co_firstlineno, sys.implementation.cache_tag

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        with suppress(OSError):
            content = self._file(sig, target_context.codegen()).read_bytes()
            checksum, code = content[:32], content[32:]
            if checksum == hashlib.sha256(code).digest():
                return CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses, which mean nothing to another process
            return
        file, code = self._file(sig, cres.codegen), dumps(cres._reduce())
        with suppress(OSError):
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(hashlib.sha256(code).digest() + code)

    def _file(self, signature: Any, codegen: Any) -> Path:
        key = repr((self._identity, signature, codegen.magic_tuple())).encode()
        return Path(self._folder, f"{self._name}-{hashlib.sha256(key).hexdigest()[:16]}")
