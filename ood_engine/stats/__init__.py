"""Figures computed from scores and features, with their uncertainty."""
