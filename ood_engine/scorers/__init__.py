"""Scorers say how unusual an image is. Every module here that defines one is found by itself."""

import importlib
import pkgutil
from typing import Any

from ood_engine.errors import UserError
from ood_engine.scorers.base import Scorer
from ood_engine.scorers.reference import Reference

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

SCORERS = dict(sorted(Scorer.by_name.items(), key=lambda entry: (entry[0] != "auto", entry[0])))
__all__ = ["SCORERS", "Reference", "Scorer", "make_scorer"]


def make_scorer(name: str, **options: Any) -> Scorer:
    if name.lower() not in SCORERS:
        raise UserError(f"There is no method {name!r}. Choose from {', '.join(SCORERS)}.")
    return SCORERS[name.lower()](**options)
