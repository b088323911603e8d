"""Spark's Python daemon for local mode, whose workers start at once.

Spark puts its own zips and a jar on the workers' path. Python then compiles pyspark from the zip at
every start, and rereads the index of each archive at every task. Each worker would also spend
seconds on the same imports, so the daemon makes them once, before it forks.
"""

import gc
import runpy
import sys
from importlib import import_module

from dppspark.app.runtime.quiet import hide_pyspark_warnings

_SHARED = ("pandas", "pyarrow.compute", "scipy.linalg", "scipy.sparse")


def preload() -> None:
    """Load the libraries that every worker needs, and Numba's tables of functions."""
    for name in _SHARED:
        import_module(name)
    import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()  # Spark collects garbage after every task


if __name__ == "__main__":
    sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()
    if sys.platform == "linux":  # on macOS, system libraries do not survive a fork
        preload()
    hide_pyspark_warnings()
    runpy.run_module("pyspark.daemon", run_name="__main__")
