"""Hiding the warnings of pyspark that a user cannot act on."""

import warnings


def hide_pyspark_warnings() -> None:
    # The pandas that it recommends has no build for this Python.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    # The daemon's one other thread is that of Arrow's allocator, which is safe to fork.
    warnings.filterwarnings("ignore", ".*multi-threaded, use of fork", DeprecationWarning)
