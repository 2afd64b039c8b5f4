"""Adding images to a study, once it is sure that they fit what is there."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from ood_engine.data.items import ImageSet
from ood_engine.data.roles import Role
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.workspace.study import store
from ood_engine.workspace.study.sets import Files
from ood_engine.workspace.study.study import Study

_FEATURES = "precomputed features"


def without_class(study: Study, role: Role, paths: Sequence[Path]) -> list[Files]:
    """Return the sources, old or new, that need a class before `paths` can join the reference."""
    if role != Role.REFERENCE:
        return []
    old = [source.files for source in study.reference.sources] if study.reference else []
    files = [each for each in old if not each.is_kept] + [Files(str(path)) for path in paths]
    listed = [(each, images) for each in files if (images := each.open())]
    flat = [each for each, images in listed if not images.class_counts]
    return flat if len(flat) < len(listed) else []


def add_images(study_id: str, role: Role, paths: Sequence[Path], label: str | None = None) -> None:
    """Add files or folders. `label` is the class for the sources of `without_class`."""
    # A lone README beside a zip would make a set without images.
    usable = {path: images for path in paths if (images := open_images(path))}
    if not usable:
        raise UserError("Found no images there.")
    kinds = {_are_features(images) for images in usable.values()}
    with store.edit(study_id) as study:
        if study.reference:
            kinds.add(_are_features(study.reference.sources[0].files.open()))
        if len(kinds) > 1:
            raise UserError(
                "Pictures and precomputed features cannot share a study. Start a new one for these."
            )
        flat = without_class(study, role, list(usable))
        if flat and not (label and label.strip()):
            raise UserError("Some reference images have classes and some have none. Name a class.")
        for path in usable:
            study.add_source(role, str(path), path.name if path.is_dir() else path.stem)
        for source in study.reference.sources if study.reference else ():
            if label and source.files in flat:
                source.files = dataclasses.replace(source.files, label=label.strip())
        if role == Role.REFERENCE and kinds == {True}:
            use_model(study, _FEATURES, {"source": _FEATURES})


def use_model(study: Study, name: str, spec: dict[str, object]) -> None:
    """Switch to a model, adding it unless the study has it already."""
    same = next((model for model in study.models if model.spec == spec), None)
    study.model_id = (same or study.add_model(name, spec)).id


def _are_features(images: ImageSet) -> bool:
    return bool(images) and images.items[0].kind == "features"
