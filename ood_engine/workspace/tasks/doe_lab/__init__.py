"""Outliers' scores under perturbed weights, and the images that a perturbation stands for."""

from ood_engine.workspace.tasks.doe_lab import request

__all__ = ["request"]
