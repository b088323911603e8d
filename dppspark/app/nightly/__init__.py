"""The steps of a nightly run, between its inputs and its output table."""
