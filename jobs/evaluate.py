"""Compare slates with baselines: `spark-submit jobs/evaluate.py --config FILE`."""

from dppspark.app.cli import run_job

if __name__ == "__main__":
    run_job("evaluate")
