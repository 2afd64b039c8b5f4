"""Find the images a model doesn't know. The whole public API can be imported from here."""

import importlib
from typing import TYPE_CHECKING, Any

from ood_engine.errors import UserError

if TYPE_CHECKING:
    from ood_engine.corruptions.apply import corrupt
    from ood_engine.data.selection import Selection
    from ood_engine.detector import Detector
    from ood_engine.evaluation import evaluate, judge
    from ood_engine.explain.audit import audit
    from ood_engine.models.spec import ModelSpec
    from ood_engine.monitoring.follow import timeline
    from ood_engine.monitoring.timeline import Timeline
    from ood_engine.report.page import write_report
    from ood_engine.retraining import train
    from ood_engine.robustness.sweep import sweep
    from ood_engine.scorers import Scorer
    from ood_engine.training.recipes import Recipe
    from ood_engine.verdicts import Verdicts

__version__ = "0.1.0"
__all__ = [
    "Detector",
    "ModelSpec",
    "Recipe",
    "Scorer",
    "Selection",
    "Timeline",
    "UserError",
    "Verdicts",
    "audit",
    "corrupt",
    "evaluate",
    "judge",
    "sweep",
    "timeline",
    "train",
    "write_report",
]
# Imported on first use: PyTorch takes seconds, which `ood-lens --help` must not pay.
_MODULES = {
    "Detector": "detector",
    "ModelSpec": "models.spec",
    "Recipe": "training.recipes",
    "Scorer": "scorers",
    "Selection": "data.selection",
    "Timeline": "monitoring.timeline",
    "Verdicts": "verdicts",
    "audit": "explain.audit",
    "corrupt": "corruptions.apply",
    "evaluate": "evaluation",
    "judge": "evaluation",
    "sweep": "robustness.sweep",
    "timeline": "monitoring.follow",
    "train": "retraining",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ood_engine' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
