"""Ranking the rows of a table, and comparing the losses on it."""

from ood_engine.workspace.tasks.table import request

__all__ = ["request"]
