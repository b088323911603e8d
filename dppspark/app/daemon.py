"""Spark's Python daemon for local mode, importing pyspark from its installed files.

Spark puts its own zips and a jar on the workers' path. Python then compiles pyspark from the zip at
every start, and rereads the index of each archive at every task.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()
    runpy.run_module("pyspark.daemon", run_name="__main__")
