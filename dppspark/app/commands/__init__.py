"""One module per command, each with `run(spark, config, run_date)`."""
