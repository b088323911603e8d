"""Write Mondrian features: `spark-submit jobs/mondrian_features.py --config FILE`."""

from dppspark.app.cli import run_job

if __name__ == "__main__":
    run_job("mondrian-features")
