"""The hardware and the versions that the benchmarks run on. It needs Linux.

python scripts/benchmarks/machine.py
"""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy  # noqa: F401  (loads the BLAS that threadpoolctl reports)
from harness import print_table
from threadpoolctl import threadpool_info

PACKAGES = ("pyspark", "numpy", "numba", "pyversity", "dppy", "scikit-learn")


def processor() -> str:
    about = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = ", AVX-512" if "avx512f" in about.get("flags", "") else ""
    name = about.get("model name", platform.machine())
    return f"{os.cpu_count()} cores of {name} (family {about.get('cpu family')}{vectors})"


def java() -> str:
    program = Path(os.environ["JAVA_HOME"], "bin", "java") if "JAVA_HOME" in os.environ else "java"
    return subprocess.check_output([program, "--version"], text=True).split()[1]


def main() -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    blas = next(found for found in threadpool_info() if found["user_api"] == "blas")
    software = [f"Python {platform.python_version()}", f"Java {java()}"]
    software += [f"{name} {version(name)}" for name in PACKAGES]
    software += [f"{blas['internal_api']} with {blas.get('architecture')} kernels"]
    print_table(["Machine", "Software"], [[f"{processor()}, {memory:.0f} GB", ", ".join(software)]])


if __name__ == "__main__":
    main()
