"""Write a Mondrian model's predictions: `spark-submit jobs/mondrian_predict.py --config FILE`."""

from dppspark.app.cli import run_job

if __name__ == "__main__":
    run_job("mondrian-predict")
