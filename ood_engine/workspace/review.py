"""Review: marks on images and additions to the reference, each of which can be undone."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.storage.files import read_json, write_json
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.study import Study, edit

Mark = Literal["novel", "fine"]
_STEPS_KEPT = 30


def mark(study_id: str, digests: Iterable[str], verdict: Mark | None) -> None:
    """Mark images by content, so that marks outlive a change of model. None clears them."""
    with edit(study_id) as study:
        before = {d: study.marks.get(d) for d in digests if study.marks.get(d) != verdict}
        if before:
            _set_marks(study, dict.fromkeys(before, verdict))
            images = text.count(len(before), "image")
            words = f"marking {images} as {verdict}" if verdict else f"unmarking {images}"
            _remember(study, {"words": words, "marks": before, "picked": []})


def marks_of(
    study: Study, analysis: Analysis, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """For each of `rows`, by default all: "novel", "fine" or ""."""
    digests = analysis.rows.digest.iloc[rows]
    marks = np.full(len(digests), "", object)
    for verdict in set(study.marks.values()):
        marks[digests.isin([d for d, m in study.marks.items() if m == verdict])] = verdict
    return marks


def reference_classes(analysis: Analysis) -> list[str] | None:
    """The classes that images can join, or None if the classifier sorts the reference itself."""
    if analysis.summary["own_head"] and analysis.summary["accuracy"] is None:
        return None
    return sorted({*analysis.classes, *analysis.reference_labels})


def add_to_reference(study_id: str, analysis: Analysis, rows: np.ndarray, label: str | None) -> int:
    """Make `rows` known, under an existing or a new class. Returns how many were not known yet.

    No file is copied or moved, and the next analysis finds their features in the cache.
    """
    from ood_engine.calibration.fitting import ONE_CLASS

    if reference_classes(analysis) is None or label == ONE_CLASS:
        label = None  # a flat reference stays flat
    elif not (label and label.strip()):
        raise UserError("Choose a class for the images, or type the name of a new one.")
    elif label not in analysis.classes:
        label = label.strip()
    digests = analysis.rows.digest
    fresh = digests.iloc[rows].drop_duplicates()
    fresh = fresh[~fresh.isin(digests[analysis.in_role("reference")])]
    with edit(study_id) as study:
        if not study.with_role("reference"):
            raise UserError("This study no longer has a reference to add to.")
        reference = study.with_role("reference")[0]
        places = {tuple(fields[2:]) for fields in reference.picked}
        items = [analysis.item(row)._replace(label=label) for row in fresh.index]
        items = [item for item in items if item[2:-1] not in places]
        if items:
            reference.pick(items)
            words = f"adding {text.count(len(items), 'image')} to the reference"
            picked = reference.picked[-len(items) :]
            _remember(study, {"words": words, "marks": {}, "picked": picked})
    return len(items)


def last_step(study: Study) -> str | None:
    """What `undo` would take back, in words."""
    steps = _steps(study)
    return steps[-1]["words"] if steps else None


def undo(study_id: str) -> None:
    with edit(study_id) as study:
        if not (steps := _steps(study)):
            return
        step = steps.pop()
        _set_marks(study, step["marks"])
        added = set(map(tuple, step["picked"]))
        for reference in study.with_role("reference"):
            reference.picked = [item for item in reference.picked if tuple(item) not in added]
        write_json(_history(study), steps)


def _set_marks(study: Study, marks: dict[str, Any]) -> None:
    study.marks = {digest: mark for digest, mark in (study.marks | marks).items() if mark}


def _remember(study: Study, step: dict[str, Any]) -> None:
    write_json(_history(study), [*_steps(study), step][-_STEPS_KEPT:])


def _steps(study: Study) -> list[dict[str, Any]]:
    try:
        return read_json(_history(study))
    except (FileNotFoundError, ValueError):
        return []


def _history(study: Study) -> Path:
    return study.folder / "undo.json"
