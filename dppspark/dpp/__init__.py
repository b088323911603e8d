"""Determinantal point processes on arrays."""
