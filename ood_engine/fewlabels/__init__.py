"""Finds further anomalies, given a few confirmed ones."""
