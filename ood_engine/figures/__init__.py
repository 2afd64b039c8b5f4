"""Plotly figures from plain data, for the app and the report alike."""
