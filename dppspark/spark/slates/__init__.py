"""Slates from a DataFrame of candidates."""
