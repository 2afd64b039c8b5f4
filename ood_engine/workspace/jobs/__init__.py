"""Runs tasks in the background, and keeps their results."""
