"""Check a config against the cluster's tables: `spark-submit jobs/check.py --config FILE`."""

from dppspark.app.cli import run_job

if __name__ == "__main__":
    run_job("check")
