"""The main task: one model and every method that suits it, on all of a study's images."""

from ood_engine.workspace.tasks.analysis import request

__all__ = ["request"]
