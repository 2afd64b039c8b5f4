"""Runs a detector as an HTTP service or on a Ray cluster, and guards what is served."""
