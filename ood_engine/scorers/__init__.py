"""Scorers say how unusual an image is. Every module here that defines one is found by itself."""

from typing import Any

from ood_engine.scorers.base import SCORERS, Scorer
from ood_engine.scorers.reference import Reference

SCORERS.discover(__name__, first="auto")
__all__ = ["SCORERS", "Reference", "Scorer", "make_scorer"]


def make_scorer(name: str, **options: Any) -> Scorer:
    return SCORERS[name.lower()](**options)
