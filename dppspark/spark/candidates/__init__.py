"""Candidates and their scores, generated from events."""
