"""Mondrian features and kernel regression on DataFrames."""
