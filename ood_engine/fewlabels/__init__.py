"""Finding the rest, given a few confirmed anomalies."""
