"""The small networks that learn from a few labelled anomalies, and their losses."""
