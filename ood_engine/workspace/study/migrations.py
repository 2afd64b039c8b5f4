"""Studies of earlier releases, brought up to date."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ood_engine.common import text
from ood_engine.data.items import Item
from ood_engine.data.roles import Role
from ood_engine.workspace.study import history, kept, model_notes
from ood_engine.workspace.study.history import Step
from ood_engine.workspace.study.sets import Files, SetSource, StudySet, new_id
from ood_engine.workspace.study.study import Run, Study, TableSpec

Reader = Callable[[Path], Any]
Picked = list[list[Any]]  # version 1 named the files of added images, and kept no copies


def from_version_1(folder: Path, read: Reader) -> Study:
    """Return the study in a folder of format 1.

    The old files are only read, so a migration that is cut off simply starts again.
    """

    def beside(name: str, default: Any) -> Any:
        try:
            return read(folder / name)
        except (FileNotFoundError, ValueError):
            return default

    old = read(folder / "study.json")
    settings = {name: old[name] for name in ("method", "false_alarm", "options", "marks")}
    study = Study(folder.name, old["name"], overlap_marks=beside("lesson.json", {}), **settings)
    study.looking_for = "kinds"  # all that version 1 could look for
    _add_models(study, old["models"], old["model"])
    steps = [(Step(s["words"], s["marks"]), s["picked"]) for s in beside("undo.json", [])]
    for described in old["sets"]:
        study.sets.append(_set(study, described, steps))
    history.write(study, [step for step, _ in steps])

    if (table := beside("table.json", {})).get("upload"):
        table["upload"] = str(folder / table["upload"])
    study.table = TableSpec(**table)
    for file in folder.glob("jobs/*/job.json"):
        job = beside(str(file), {})
        status = beside(str(file.with_name("status.json")), {})
        if job.get("task") == "workspace.train:run" and status.get("state") != "done":
            _add_run(study, job["params"], file.with_name("checkpoint"))
    return study


def remove_version_1(folder: Path) -> None:
    for name in ("undo.json", "lesson.json", "table.json", "training.json"):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / "jobs", ignore_errors=True)


def _add_models(study: Study, specs: dict[str, dict[str, Any]], chosen: str) -> None:
    ids: dict[str, str] = {}
    for name, spec in specs.items():
        # Only an earlier model can be the base: a later one merely took its name.
        base = ids.get(model_notes.read(spec).get("base", ""))
        ids[name] = study.add_model(name, _as_it_was(spec), base).id
    study.model_id = ids.get(chosen) or study.models[-1].id


def _as_it_was(spec: dict[str, Any]) -> dict[str, Any]:
    """Keep the preprocessing of version 1. A saved model carries its own."""
    is_saved = Path(spec["source"]).suffix in (".model", ".detector")
    if spec.get("architecture"):
        spec = spec | {"published_preprocessing": True}
    own = {"published_preprocessing": True} if "architecture" in spec else {}
    return spec if is_saved else spec | {"resize": "crop"} | own


def _set(study: Study, old: dict[str, Any], steps: list[tuple[Step, Picked]]) -> StudySet:
    """Convert a set. Each addition that can still be undone becomes a source of its own."""
    role = Role(old["role"])
    sources = [SetSource(Path(path).name, Files(path)) for path in old["sources"]]
    remaining = dict.fromkeys(map(tuple, old["picked"]))
    additions = []
    for step, picked in reversed(steps) if role == Role.REFERENCE else ():
        if own := [fields for fields in picked if remaining.pop(tuple(fields), False) is None]:
            additions.append(_kept(study, own))
            step.sources.append(additions[-1].id)
    earlier: dict[str | None, Picked] = {}  # in the reference, a source for each class
    for fields in remaining:
        earlier.setdefault(fields[1] if role == Role.REFERENCE else None, []).append(list(fields))
    sources += [_kept(study, picked) for picked in earlier.values()]
    return StudySet(old["name"], role, sources + additions[::-1])


def _kept(study: Study, picked: Picked) -> SetSource:
    folder = study.folder / "kept" / new_id()
    kept.keep(folder, ((Item(*fields), None) for fields in picked))
    labels = {fields[1] for fields in picked}
    as_class = f" as {labels.pop()}" if len(labels) == 1 and None not in labels else ""
    name = f"{text.count(len(picked), 'image')} added{as_class}"
    return SetSource(name, Files(str(folder), is_kept=True))


def _add_run(study: Study, params: dict[str, Any], checkpoint: Path) -> None:
    sets: dict[Role, list[Files]] = {}
    for old in params["sets"]:
        sets.setdefault(Role(old["role"]), []).extend(s.files for s in _set(study, old, []).sources)
    spec = _as_it_was(params["model"])
    base = next((model.id for model in study.models if model.spec == spec), None)
    name = f"{params['base']} + {params['settings']['recipe']}"
    study.runs.append(run := Run(name, base, spec, sets, params["settings"]))
    if checkpoint.exists():
        study.run_folder(run.id).mkdir(parents=True)
        shutil.copy(checkpoint, study.run_folder(run.id))
