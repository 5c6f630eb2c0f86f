"""Scoring new recordings with a fitted head, without a cache."""
