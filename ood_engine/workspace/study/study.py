"""A study: image sets, models, settings and a user's decisions, all under lasting ids."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.common.aims import check_aim
from ood_engine.data.roles import Role
from ood_engine.errors import UserError
from ood_engine.storage.files import locate, workspace_root
from ood_engine.workspace.study.sets import Files, SetSource, StudySet, new_id

Spec = dict[str, Any]  # the fields of a ModelSpec
_ROLES_WITH_MANY_SETS = (Role.NOVEL, Role.INCOMING)


@dataclass
class StudyModel:
    name: str
    spec: Spec
    base: str | None = None  # the id of the model that it was trained from
    id: str = field(default_factory=new_id)


@dataclass
class Run:
    """A training run that has not finished. It then becomes a model with the same id."""

    name: str
    base: str | None
    spec: Spec
    sets: dict[Role, list[Files]]
    settings: dict[str, Any]  # the fields of `training.settings.Settings`
    id: str = field(default_factory=new_id)


@dataclass
class TableSpec:
    """The table that is open on Few labels, and what was chosen for it."""

    upload: str | None = None  # None for the built-in example
    label: str | None = None
    ignore: list[str] = field(default_factory=list)
    anomaly: str | None = None
    decimal: str | None = None
    network: str = "mlp"
    loss: str = "overlap"


class _Named(Protocol):
    id: str
    name: str


N = TypeVar("N", bound=_Named)


@dataclass
class Study:
    """Change a stored one through `store.edit`, so that no other tab's change is lost."""

    id: str
    name: str
    sets: list[StudySet] = field(default_factory=list)
    models: list[StudyModel] = field(default_factory=list)
    model_id: str = ""
    looking_for: str = "auto"  # one of `common.aims.AIMS`
    method: str = ""  # empty for the one that suits what is looked for
    false_alarm: float = DEFAULT_FALSE_ALARM
    options: dict[str, dict[str, float]] = field(default_factory=dict)  # by method
    costly_methods: list[str] = field(default_factory=list)  # those that the user has asked for
    # Without a calibration set, these two choose how the reference is held out.
    sample: SetSource | None = None  # copies of some incoming images
    groups: str = ""  # a column of the reference, or "folder"
    keeps_strangers: bool = False
    batch_by: str = "auto"  # how incoming images fall into batches
    marks: dict[str, str] = field(default_factory=dict)  # by image digest: "novel" or "fine"
    # The marks as they stood when Overlap was last trained, so that marking moves no score.
    overlap_marks: dict[str, str] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    table: TableSpec = field(default_factory=TableSpec)

    @property
    def folder(self) -> Path:
        return study_folder(self.id)

    def with_role(self, *roles: Role) -> list[StudySet]:
        return [each for each in self.sets if each.role in roles]

    @property
    def reference(self) -> StudySet | None:
        return next(iter(self.with_role(Role.REFERENCE)), None)

    @property
    def calibration(self) -> StudySet | None:
        """The set that is in force: the latest recalibration, or else the calibration set."""
        sets = sorted(self.with_role(Role.CALIBRATION), key=lambda each: each.is_recalibration)
        return sets[-1] if sets else None

    def files_by_role(self, roles: list[Role], since: float) -> dict[Role, list[Files]]:
        in_force = [s for s in self.sets if s.role != Role.CALIBRATION or s is self.calibration]
        return {
            role: [files for each in in_force if each.role == role for files in each.files(since)]
            for role in roles
        }

    @property
    def sources(self) -> list[SetSource]:
        return [source for each in self.sets for source in each.sources]

    def find_set(self, set_id: str) -> StudySet:
        return _find(self.sets, set_id, "set")

    def find_model(self, model_id: str) -> StudyModel:
        return _find(self.models, model_id, "model")

    @property
    def model(self) -> StudyModel:
        return self.find_model(self.model_id)

    @property
    def model_names(self) -> dict[str, str]:
        return {model.id: model.name for model in self.models}

    def look_for(self, looking_for: str) -> None:
        """Set what to look for, and drop any choice of a method, which would overrule that."""
        self.looking_for, self.method = check_aim(looking_for), ""

    def add_set(self, name: str, role: Role) -> StudySet:
        self.sets.append(added := StudySet("", Role(role)))
        self.rename(added.id, name)
        return added

    def add_source(self, role: Role, path: str, name: str = "") -> SetSource:
        """Add images. Novel and incoming ones become a new set, and others join their role's."""
        for each in self.with_role(role):
            if any(_is_same(path, source.files.path) for source in each.sources):
                raise UserError(f"These images are in the study already, in the set {each.name}.")
        joined = [each for each in self.with_role(role) if not each.is_recalibration]
        if role in _ROLES_WITH_MANY_SETS:
            joined = [self.add_set(name or role, role)]
        target = joined[-1] if joined else self.add_set(role, role)
        target.sources.append(SetSource(name or Path(path).name, Files(path)))
        return target.sources[-1]

    def remove_set(self, set_id: str) -> None:
        self.sets.remove(self.find_set(set_id))

    def remove_source(self, source_id: str) -> None:
        """Remove a source, and its set too if it was the last one there."""
        source = _find(self.sources, source_id, "source")
        for each in self.sets:
            each.sources = [other for other in each.sources if other is not source]
        self.sets = [each for each in self.sets if each.sources]

    def add_model(self, name: str, spec: Spec, base: str | None = None) -> StudyModel:
        self.models.append(StudyModel(unused_name(name, {m.name for m in self.models}), spec, base))
        return self.models[-1]

    def use_model(self, model_id: str) -> None:
        self.model_id = self.find_model(model_id).id

    def remove_model(self, model_id: str) -> None:
        if [self.find_model(model_id)] == self.models:
            raise UserError("A study needs a model. Add another before you remove this one.")
        self.models.remove(self.find_model(model_id))
        if self.model_id == model_id:
            self.model_id = self.models[-1].id

    def remove_run(self, run_id: str) -> None:
        self.runs.remove(_find(self.runs, run_id, "training run"))

    def rename(self, part_id: str, name: str) -> None:
        """Rename a set, source, model or run. A name that is taken gets a number."""
        groups: list[list[Any]] = [self.sets, self.sources, self.models, self.runs]
        group = next((g for g in groups if any(part.id == part_id for part in g)), [])
        part = _find(group, part_id, "part of the study")
        taken = {other.name for other in group if other is not part}
        if isinstance(part, StudySet):
            taken |= set(Role) - {part.role}
        part.name = unused_name(name, taken)

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    @property
    def paths(self) -> set[str]:
        """Every file and folder that the study depends on."""
        files = [source.files for source in [*self.sources, self.sample] if source]
        files += [each for run in self.runs for listed in run.sets.values() for each in listed]
        specs = [model.spec for model in self.models] + [run.spec for run in self.runs]
        return {
            *(each.path for each in files),
            *(str(spec["source"]) for spec in specs),
            *(str(self.run_folder(run.id)) for run in self.runs),
            *filter(None, [self.table.upload]),
        }


def study_folder(study_id: str) -> Path:
    if not study_id.isalnum():
        raise UserError("There is no such study.")
    return workspace_root() / "studies" / study_id


def unused_name(name: str, taken: set[str]) -> str:
    name = " ".join(name.split()) or "Untitled"
    numbered = (f"{name} {number}" for number in range(2, len(taken) + 3))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)


def _find(parts: list[N], part_id: str, noun: str) -> N:
    for part in parts:
        if part.id == part_id:
            return part
    raise UserError(f"That {noun} has been removed, perhaps in another tab. Nothing was changed.")


def _is_same(path: str, other: str) -> bool:
    try:
        return os.path.samefile(locate(path), locate(other))
    except (OSError, ValueError):
        return path == other
