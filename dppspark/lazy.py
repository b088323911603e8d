"""Public names that are imported on first use, so that a worker loads only what it runs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exporter(package: str, exports: dict[str, list[str]]) -> Callable[[str], Any]:
    """Return a module `__getattr__` for `exports`, which lists the names of each submodule."""
    homes = {name: module for module, names in exports.items() for name in names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return load
