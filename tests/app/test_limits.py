"""A setting past a stated limit is refused before Spark starts, and in little memory."""

import resource
import subprocess
import sys

from tests.app.shop import write_shop

PAST = {
    "slates.k": 5_000,
    "candidates.per_user": 20_000,
    "candidates.profiles": 8,
    "candidates.als.rank": 256,
    "candidates.als.iterations": 100,
    "items.mondrian.trees": 1_024,
}


def test_each_limit_is_named_under_a_memory_cap_and_without_java(tmp_path):
    script = "from dppspark.app.cli import main; main()"
    overrides = [f"--set={key}={limit + 1}" for key, limit in PAST.items()]
    result = subprocess.run(
        [sys.executable, "-c", script, "slates", "--config", write_shop(tmp_path), *overrides],
        env={"JAVA_HOME": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    for key, limit in PAST.items():
        assert f"{key}: should be less than or equal to {limit}," in result.stderr
