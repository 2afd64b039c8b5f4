"""The built-in study: a classifier of clothes meets shoes, bags and digits."""

from ood_engine.data.roles import Role
from ood_engine.storage.files import DEMO_PREFIX
from ood_engine.workspace.study import store
from ood_engine.workspace.study.sets import Files, SetSource, StudySet
from ood_engine.workspace.study.study import Study, StudyModel

DEMO_ID = "demo"
_SETS = [
    ("reference", "reference", "reference.npz"),
    ("calibration", "calibration", "calibration.npz"),
    ("known", "known", "known.npz"),
    ("shoes and bags", "novel", "shoes-and-bags.npz"),
    ("digits", "novel", "digits.npz"),
    ("outliers", "outliers", "outliers.npz"),
    ("a week", "incoming", "week.zip"),
]
# Names by file in assets/demo. A variant's file is named after the recipe that made it.
VARIANTS = {"oe": "OE", "energy": "Energy", "doe": "DOE", "ndcc": "NDCC", "dul": "DUL"}
MODELS = {"plain": "Plain"} | VARIANTS


def create_demo() -> Study:
    sets = [
        StudySet(name, Role(role), [SetSource(name, Files(DEMO_PREFIX + file))], str(number))
        for number, (name, role, file) in enumerate(_SETS)
    ]
    models = [
        StudyModel(
            name,
            {"source": f"{DEMO_PREFIX}{file}.model"},
            "plain" if file in VARIANTS else None,
            file,
        )
        for file, name in MODELS.items()
    ]
    study = Study(DEMO_ID, "Demo: clothes", sets, models, model_id="plain")
    store.save(study)
    return study
