"""Offline evaluation of slates, and the baselines to compare them with."""
