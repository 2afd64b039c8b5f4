"""Adding images and models to a study, once it is sure that they fit what is there."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood_engine.data import download
from ood_engine.data.roles import Role
from ood_engine.data.sources import classes_by_name
from ood_engine.errors import UserError
from ood_engine.workspace.study import store
from ood_engine.workspace.study.sets import Files
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.study.uploads import Upload, store_file

if TYPE_CHECKING:
    from ood_engine.detector import Detector

Reading = dict[str, Any]  # as in `Files.reading`
_ROLES_WITH_CLASSES = (Role.REFERENCE, Role.CALIBRATION, Role.KNOWN)
_FEATURES = "precomputed features"


def files_of(role: Role, paths: Sequence[Path], reading: Reading | None = None) -> list[Files]:
    """Return the sources of `paths`. Flat zips of known images take their names as classes."""
    files = [Files(str(path), reading=reading or {}) for path in paths]
    if len(files) < 2 or role not in _ROLES_WITH_CLASSES:
        return files
    labels = classes_by_name(paths, [each.open() for each in files])
    return [dataclasses.replace(each, label=name) for each, name in zip(files, labels, strict=True)]


def without_class(study: Study, role: Role, new: Sequence[Files]) -> list[Files]:
    """Return the sources, old or `new`, that need a class before `new` can join the reference."""
    if role != Role.REFERENCE:
        return []
    old = [source.files for source in study.reference.sources] if study.reference else []
    files = [each for each in old if not each.is_kept] + list(new)
    listed = [(each, images) for each in files if (images := each.open())]
    flat = [each for each, images in listed if not images.class_counts]
    return flat if len(flat) < len(listed) else []


def add_images(
    study_id: str,
    role: Role,
    paths: Sequence[Path],
    label: str | None = None,
    reading: Reading | None = None,
) -> None:
    """Add files or folders. `label` is the class for the sources of `without_class`."""
    with store.edit(study_id) as study:
        _add(study, role, files_of(role, paths, reading), label)


def by_role(whole: Files, roles: Mapping[str, str], *, has_reference: bool) -> dict[Role, Files]:
    """Return the source that a download gives to each role, given the role of each part."""
    fields = download.by_role(roles, has_reference=has_reference)
    if not fields:
        raise UserError("Give at least one folder a role with photos in it.")
    return {role: whole.narrowed(**fields[role]) for role in Role if role in fields}


def add_download(study_id: str, sources: dict[Role, Files], held_out: list[str] | None) -> None:
    """Add the sources of `by_role`. The reference's images named in `held_out` become known."""
    if held_out:
        known = sources[Role.REFERENCE]
        parted = known.narrowed(without=held_out), known.narrowed(only=held_out)
        sources = sources | dict(zip((Role.REFERENCE, Role.KNOWN), parted, strict=True))
    with store.edit(study_id) as study:
        for role, files in sources.items():
            name = f"{_title(files)}, {role}"
            _add(study, role, [files], name=name)


def _add(
    study: Study, role: Role, new: list[Files], label: str | None = None, name: str = ""
) -> None:
    # A lone README beside a zip would make a set without images.
    usable = {each: images for each in new if (images := each.open())}
    if not usable:
        raise UserError("Found no images there.")
    kinds = {images.are_features for images in usable.values()}
    if study.reference:
        kinds.add(study.reference.sources[0].files.open().are_features)
    if len(kinds) > 1:
        raise UserError(
            "Pictures and precomputed features cannot share a study. Start a new one for these."
        )
    flat = without_class(study, role, list(usable))
    if flat and not (label and label.strip()):
        raise UserError("Some reference images have classes and some have none. Name a class.")
    for each in usable:
        study.add_source(role, each.path, name or _title(each)).files = each
    for source in study.reference.sources if study.reference else ():
        if label and source.files in flat:
            source.files = dataclasses.replace(source.files, label=label.strip())
    if role == Role.REFERENCE and kinds == {True}:
        use_model(study, _FEATURES, {"source": _FEATURES})


def use_model(study: Study, name: str, spec: dict[str, object]) -> None:
    """Switch to a model, adding it unless the study has it already."""
    same = next((model for model in study.models if model.spec == spec), None)
    study.model_id = (same or study.add_model(name, spec)).id


def adopt(study_id: str, detector: "Detector", upload: Upload) -> None:
    """Switch to the model, method, options and rate of `detector`, whose file is `upload`."""
    scorer = detector.scorer
    chosen = {name: scorer.settings[name] for name in scorer.options}
    with store.edit(study_id) as study:
        use_model(study, upload.name, {"source": str(store_file(study, upload))})
        study.method, study.false_alarm = scorer.name, detector.false_alarm
        study.options[scorer.name] = {n: value for n, value in chosen.items() if value is not None}
        if scorer.costly:
            study.costly_methods.append(scorer.name)


def _title(files: Files) -> str:
    path = Path(files.path)
    return path.name if path.is_dir() else path.stem
