"""Fit a Mondrian model: `spark-submit jobs/mondrian_fit.py --config FILE`."""

from dppspark.app.cli import run_job

if __name__ == "__main__":
    run_job("mondrian-fit")
