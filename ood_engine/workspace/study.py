"""A study: named image sets, models, settings and review marks, saved as one JSON file."""

import dataclasses
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.sources import open_images, open_reference
from ood_engine.errors import UserError
from ood_engine.storage.files import read_json, workspace_root, write_json

FORMAT_VERSION = 1
ROLES = {
    "reference": "What is known: a folder for each class, or a flat folder for one class.",
    "calibration": "Optional. Known images that the model has never seen; they set the threshold.",
    "known": "For evaluation: further images of the known classes.",
    "novel": "For evaluation: images that ought to be flagged.",
    "incoming": "Unlabelled images to be judged.",
    "outliers": "For training only: any images that are not of the known classes.",
}
_ROLES_WITH_MANY_SETS = ("novel", "incoming")


@dataclass
class SetSpec:
    name: str
    role: str
    sources: list[str] = field(default_factory=list)  # paths, as `open_images` takes them
    picked: list[list[Any]] = field(default_factory=list)  # single items from other sets

    def open(self) -> ImageSet:
        listed = ImageSet.join(map(open_images, self.sources))
        if self.role == "reference":
            listed = open_reference(listed)
        return ImageSet.join([listed, ImageSet([Item(*fields) for fields in self.picked])])

    def pick(self, items: list[Item]) -> None:
        self.picked += [list(item[:-1]) for item in items]


@dataclass
class Study:
    id: str
    name: str
    sets: list[SetSpec] = field(default_factory=list)
    # By name: the fields of a ModelSpec.
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    model: str = ""
    method: str = "auto"
    false_alarm: float = DEFAULT_FALSE_ALARM
    options: dict[str, dict[str, float]] = field(default_factory=dict)  # by method
    marks: dict[str, str] = field(default_factory=dict)  # by image digest: "novel" or "fine"

    @property
    def folder(self) -> Path:
        return _folder(self.id)

    def with_role(self, role: str) -> list[SetSpec]:
        return [spec for spec in self.sets if spec.role == role]

    def add_source(self, role: str, source: str, name: str = "") -> None:
        """Novel and incoming sources each become a set; the other roles have one set each."""
        if role in _ROLES_WITH_MANY_SETS:
            self.add_set(name or role, role).sources.append(source)
        else:
            sources = (self.with_role(role) or [self.add_set(role, role)])[-1].sources
            if source not in sources:
                sources.append(source)

    def remove_set(self, name: str) -> None:
        self.sets = [spec for spec in self.sets if spec.name != name]

    def add_set(self, name: str, role: str) -> SetSpec:
        taken = {spec.name for spec in self.sets} | (ROLES.keys() - {role})
        self.sets.append(SetSpec(_unused(name, taken), role))
        return self.sets[-1]

    def add_model(self, name: str, spec: dict[str, Any]) -> str:
        """Returns the name that it got."""
        name = _unused(name, set(self.models))
        self.models[name] = spec
        return name

    def remove_model(self, name: str) -> None:
        if set(self.models) == {name}:
            raise UserError("A study needs a model. Add another before you remove this one.")
        self.models.pop(name, None)
        if self.model == name:
            self.model = next(reversed(self.models))

    @property
    def paths(self) -> set[str]:
        """Every file and folder that a set or a model names."""
        named = {str(spec["source"]) for spec in self.models.values()}
        for spec in self.sets:
            named.update(spec.sources, (Item(*fields).path for fields in spec.picked))
        return named

    def discard(self, paths: Iterable[str | Path]) -> None:
        """Delete those of `paths` that are the study's uploads or trained models, if unused."""
        if own := self._own(paths):
            for path in own - self._own(self.paths):
                if path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)

    def _own(self, paths: Iterable[str | Path]) -> set[Path]:
        """An upload has a folder of its own, and a trained model a file."""
        homes = tuple(f"{self.folder / name}{os.sep}" for name in ("uploads", "models"))
        inside = (Path(path) for path in map(os.path.normpath, paths) if path.startswith(homes))
        return {self.folder.joinpath(*path.relative_to(self.folder).parts[:2]) for path in inside}

    @classmethod
    def load(cls, study_id: str) -> "Study":
        file = _folder(study_id) / "study.json"
        try:
            saved = read_json(file)
            if saved.pop("format_version") <= FORMAT_VERSION:
                if (old := saved.pop("workspace", None)) not in (None, str(workspace_root())):
                    saved = _moved(saved, old)
                return cls(**saved | {"sets": [SetSpec(**spec) for spec in saved["sets"]]})
        except FileNotFoundError:
            raise UserError("This study has been deleted.") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged. Restore it, or delete its folder.") from error
        raise UserError("This study was saved by a newer OOD Lens. Upgrade to open it.")

    @classmethod
    def create(cls, name: str) -> "Study":
        study = cls(uuid.uuid4().hex[:12], _unused(name, set(list_studies().values())))
        study.model = study.add_model("dinov2-small", {"source": "dinov2-small"})
        study.save()
        return study

    def save(self) -> None:
        """For a new study. Change a stored one through `edit`, so that no other change is lost."""
        where = {"format_version": FORMAT_VERSION, "workspace": str(workspace_root())}
        write_json(self.folder / "study.json", where | dataclasses.asdict(self))


@contextmanager
def edit(study_id: str) -> Iterator[Study]:
    """The study as stored now, locked against other tabs and processes, and saved afterwards."""
    with FileLock(_folder(study_id).with_suffix(".lock")):
        study = Study.load(study_id)
        before = study.paths
        yield study
        study.save()
        study.discard(before - study.paths)


def list_studies() -> dict[str, str]:
    """Names by id, the most recently changed first. A damaged study is listed under its id."""
    found = []
    for file in (workspace_root() / "studies").glob("*/study.json"):
        try:
            found.append((file.stat().st_mtime_ns, file.parent.name, read_json(file)["name"]))
        except FileNotFoundError:  # another tab has just deleted it
            continue
        except (OSError, ValueError, KeyError, TypeError):
            found.append((0, file.parent.name, file.parent.name))
    return {study_id: name for _, study_id, name in sorted(found, reverse=True)}


def rename(study_id: str, name: str) -> None:
    others = {other for key, other in list_studies().items() if key != study_id}
    with edit(study_id) as study:
        study.name = _unused(name, others)


def delete(study_id: str) -> None:
    """Remove a study with its uploads and results. Folders that it only names are left alone."""
    with FileLock(_folder(study_id).with_suffix(".lock")):
        (_folder(study_id) / "study.json").unlink(missing_ok=True)
        shutil.rmtree(_folder(study_id), ignore_errors=True)


def _folder(study_id: str) -> Path:
    if not study_id.isalnum():
        raise UserError("There is no such study.")
    return workspace_root() / "studies" / study_id


def _moved(saved: Any, old: str) -> Any:
    """Uploads go along when a workspace is moved or copied."""
    was, now = (json.dumps(f"{root}{os.sep}")[:-1] for root in (old, workspace_root()))
    content = json.dumps(saved)
    for own in ("studies", "catalogue"):
        content = content.replace(was + own, now + own)
    return json.loads(content)


def _unused(name: str, taken: set[str]) -> str:
    name = " ".join(name.split()) or "Untitled"
    numbered = (f"{name} {number}" for number in range(2, len(taken) + 3))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)
