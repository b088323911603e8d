"""Learn blend weights from feedback: `spark-submit jobs/tune.py --config FILE`."""

from dppspark.app.cli import run_job

if __name__ == "__main__":
    run_job("tune")
