"""Metrics, intervals, thresholds and fairness: arrays in, tables out."""
