"""Publish a varied slate for every user: `spark-submit jobs/slates.py --config FILE`."""

from dppspark.app.cli import run_job

if __name__ == "__main__":
    run_job("slates")
