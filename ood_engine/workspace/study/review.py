"""Review: marking images, adding them to the reference, and recalibrating. Each can be undone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from ood_engine.common import text
from ood_engine.data.image_table import ImageTable
from ood_engine.data.roles import ONE_CLASS, Role
from ood_engine.errors import UserError
from ood_engine.workspace.study import history, kept, store
from ood_engine.workspace.study.history import Step
from ood_engine.workspace.study.sets import Files, SetSource, new_id
from ood_engine.workspace.study.study import Study

Mark = Literal["novel", "fine"]


def mark(study_id: str, images: ImageTable, rows: np.ndarray, verdict: Mark | None) -> None:
    """Mark images by their content, so that marks outlive a change of model. None clears them."""
    names = dict(zip(images.rows.digest.iloc[rows], images.rows.name.iloc[rows], strict=True))
    with store.edit(study_id) as study:
        if before := _set_marks(study, dict.fromkeys(names, verdict)):
            what = _named([names[digest] for digest in before])
            words = f"marking {what} as {verdict}" if verdict else f"unmarking {what}"
            _remember(study, Step(words, before))


def marks_of(
    study: Study, images: ImageTable, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return "novel", "fine" or "" for each of `rows`, by default all."""
    digests = images.rows.digest.iloc[rows]
    marks = np.full(len(digests), "", object)
    for verdict in set(study.marks.values()):
        marks[digests.isin([d for d, m in study.marks.items() if m == verdict])] = verdict
    return marks


def add_to_reference(study_id: str, images: ImageTable, rows: np.ndarray, label: str | None) -> int:
    """Make `rows` known, under a class or none. Return how many were not known yet.

    The study keeps copies of them, and the next analysis finds their features in the cache.
    """
    with store.edit(study_id) as study:
        source, names = _add(study, images, rows, label)
        if source:
            _remember(study, Step(f"adding {_named(names)} to the reference", sources=[source.id]))
    return len(names)


def apply_labels(
    study_id: str,
    images: ImageTable,
    marked: Sequence[tuple[np.ndarray, Mark]],
    added: Mapping[str, np.ndarray],
) -> None:
    """Mark rows, and add rows to the reference by class, all as one step."""
    digests = images.rows.digest
    marks = {digest: verdict for rows, verdict in marked for digest in digests.iloc[rows]}
    with store.edit(study_id) as study:
        made = [_add(study, images, rows, label)[0] for label, rows in added.items()]
        before, sources = _set_marks(study, marks), [source.id for source in made if source]
        if before or sources:
            what = text.count(len(marks), "image")
            _remember(study, Step(f"applying the labels of {what}", before, sources))


def _add(
    study: Study, images: ImageTable, rows: np.ndarray, label: str | None
) -> tuple[SetSource | None, list[str]]:
    """Add those of `rows` that the reference lacks. Return their source, and their names."""
    if study.reference is None:
        raise UserError("This study no longer has a reference to add to.")
    if label is not None:
        if not label.strip():
            raise UserError("Choose a class for the images, or type the name of a new one.")
        classes = images.rows.label[images.in_role(Role.REFERENCE)].dropna().unique()
        typed = label if label in images.classes else label.strip()
        label = text.respell([typed], [*images.classes, *classes])[typed]
    if label == ONE_CLASS:
        label = None  # a flat reference stays flat
    digests = images.rows.digest
    fresh = digests.iloc[rows].drop_duplicates()
    fresh = fresh[~fresh.isin(digests[images.in_role(Role.REFERENCE)])]
    # A second click, or another tab, may have added them since `images` was made.
    for source in study.reference.sources:
        if source.files.is_kept:
            fresh = fresh[~fresh.isin(kept.digests(Path(source.files.path)))]
    names = images.rows.name[fresh.index].tolist()
    if not names:
        return None, names
    name = f"{_named(names)} added" + (f" as {label}" if label else "")
    study.reference.sources.append(_keep(study, name, images, fresh.index.to_numpy(), label))
    return study.reference.sources[-1], names


def recalibrate(
    study_id: str, images: ImageTable, confirmed: np.ndarray, struck: np.ndarray
) -> None:
    """Set the threshold on the `confirmed` rows, and mark the `struck` ones as novel."""
    with store.edit(study_id) as study:
        origin = images.rows.set.iat[int(confirmed[0])]
        what = f"{text.count(len(confirmed), 'image')} of {origin}"
        source = _keep(study, what, images, confirmed, None)
        study.add_set(f"confirmed in {origin}", Role.CALIBRATION).sources.append(source)
        digests = images.rows.digest
        marks = {d: None for d in digests.iloc[confirmed] if study.marks.get(d) == "novel"}
        before = _set_marks(study, marks | dict.fromkeys(digests.iloc[struck], "novel"))
        _remember(study, Step(f"recalibrating on {what}", before, [source.id]))


def last_step(study: Study) -> Step | None:
    return next(reversed(history.steps(study)), None)


def undo(study_id: str, step_id: str) -> None:
    """Take back the last step, which must be the one that the user was shown."""
    with store.edit(study_id) as study:
        steps = history.steps(study)
        if not steps or steps[-1].id != step_id:
            raise UserError("That is no longer the last step, so nothing was undone.")
        step = steps.pop()
        _set_marks(study, step.marks)
        for source in study.sources:
            if source.id in step.sources:
                study.remove_source(source.id)
        history.write(study, steps)


def _keep(
    study: Study, name: str, images: ImageTable, rows: np.ndarray, label: str | None
) -> SetSource:
    folder = study.folder / "kept" / new_id()
    items = [item._replace(label=label) for item in images.items(rows)]
    try:
        kept.keep(folder, zip(items, images.rows.digest.iloc[rows], strict=True))
    except BaseException:
        store.discard(study, [folder])
        raise
    return SetSource(name, Files(str(folder), is_kept=True))


def _named(names: list[str]) -> str:
    if len(names) > 1:
        return text.count(len(names), "image")
    return names[0].replace("\\", "/").rpartition("/")[2]


def _set_marks(study: Study, marks: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return the earlier marks of the images whose mark changes."""
    before = {d: study.marks.get(d) for d, new in marks.items() if study.marks.get(d) != new}
    study.marks = {digest: new for digest, new in {**study.marks, **marks}.items() if new}
    return before


def _remember(study: Study, step: Step) -> None:
    history.write(study, [*history.steps(study), step])
