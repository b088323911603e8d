"""Trials with real processes: kills, and a standalone cluster. Run them with `python -m`."""
