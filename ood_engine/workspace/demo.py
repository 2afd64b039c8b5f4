"""The built-in study: a classifier of clothes meets shoes, bags and digits."""

from ood_engine.storage.files import DEMO_PREFIX
from ood_engine.workspace.study import SetSpec, Study

DEMO_ID = "demo"
_SETS = [
    ("reference", "reference", "reference"),
    ("calibration", "calibration", "calibration"),
    ("known", "known", "known"),
    ("shoes and bags", "novel", "shoes-and-bags"),
    ("digits", "novel", "digits"),
    ("outliers", "outliers", "outliers"),
]
# Names by file in assets/demo. A variant's file is named after the recipe that made it.
VARIANTS = {"oe": "OE", "energy": "Energy", "doe": "DOE", "ndcc": "NDCC", "dul": "DUL"}
MODELS = {"plain": "Plain"} | VARIANTS


def create_demo() -> Study:
    sets = [SetSpec(name, role, [f"{DEMO_PREFIX}{file}.npz"]) for name, role, file in _SETS]
    models = {name: {"source": f"{DEMO_PREFIX}{file}.model"} for file, name in MODELS.items()}
    study = Study(DEMO_ID, "Demo: clothes", sets, models, model=MODELS["plain"])
    study.save()
    return study
