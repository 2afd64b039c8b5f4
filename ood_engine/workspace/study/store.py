"""Studies on disk. Each has a folder, and is one JSON file within it."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from ood_engine.data.opened import close_files
from ood_engine.errors import UserError
from ood_engine.storage import records
from ood_engine.storage.files import read_json, retry_while_in_use, workspace_root, write_json
from ood_engine.workspace.study import migrations
from ood_engine.workspace.study.sets import new_id
from ood_engine.workspace.study.study import Study, study_folder, unused_name

FORMAT_VERSION = 2
_FILE = "study.json"
_DELETED = "deleted"  # marks the folder of a deleted study until it is gone
# Each entry of these folders is one upload, addition, trained model or run.
_OWN_FOLDERS = ("uploads", "kept", "models", "runs")


def create(name: str, study_id: str = "") -> Study:
    _remove_deleted()
    study = Study(study_id or new_id(), unused_name(name, set(list_studies().values())))
    study.model_id = study.add_model("dinov2-small", {"source": "dinov2-small"}).id
    save(study)
    return study


def save(study: Study) -> None:
    """Store a new study. Change a stored one through `edit`, so that no other change is lost."""
    where = {"format_version": FORMAT_VERSION, "workspace": str(workspace_root())}
    write_json(study.folder / _FILE, where | records.to_plain(study))


def load(study_id: str) -> Study:
    """Read a study, first bringing one of an earlier release up to date."""
    file = study_folder(study_id) / _FILE
    try:
        saved = read_json(file)
        if saved["format_version"] < FORMAT_VERSION:
            saved = _migrated(study_id)
        if saved["format_version"] == FORMAT_VERSION:
            return records.from_plain(_moved(saved, saved["workspace"]) | {"id": study_id}, Study)
    except FileNotFoundError:
        raise UserError("This study has been deleted.") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is damaged. Restore it, or delete its folder.") from error
    raise UserError("This study was saved by a newer OOD Lens. Upgrade to open it.")


@contextmanager
def edit(study_id: str) -> Iterator[Study]:
    """Yield the study as stored now, locked against other tabs and processes, and then save it.

    Uploads and other files of its own that it no longer depends on are deleted.
    """
    with _lock(study_id):
        study = load(study_id)
        before = study.paths
        yield study
        save(study)
        discard(study, before - study.paths)


def discard(study: Study, paths: Iterable[str | Path]) -> None:
    """Delete those of `paths` that lie in the study's own folders and that it does not use."""
    if own := _own(study, paths):
        for path in own - _own(study, study.paths):
            _remove(path)


def list_studies() -> dict[str, str]:
    """Return names by id, the most recently changed first. A damaged study is named by its id."""
    found = []
    for file in (workspace_root() / "studies").glob(f"*/{_FILE}"):
        try:
            found.append((file.stat().st_mtime_ns, file.parent.name, read_json(file)["name"]))
        except FileNotFoundError:  # another tab has just deleted it
            continue
        except (OSError, ValueError, KeyError, TypeError):
            found.append((0, file.parent.name, file.parent.name))
    return {study_id: name for _, study_id, name in sorted(found, reverse=True)}


def touch(study_id: str) -> None:
    """Make it the latest study, which an address that names none opens."""
    os.utime(study_folder(study_id) / _FILE)


def rename(study_id: str, name: str) -> None:
    others = {other for key, other in list_studies().items() if key != study_id}
    with edit(study_id) as study:
        study.name = unused_name(name, others)


def delete(study_id: str) -> None:
    """Remove a study with its uploads and results. Folders that it only names are left alone."""
    with _lock(study_id):
        with suppress(FileNotFoundError):
            file = study_folder(study_id) / _FILE
            retry_while_in_use(lambda: file.replace(file.with_name(_DELETED)))
        _remove_deleted()


def _remove_deleted() -> None:
    """Remove the folders of deleted studies, including what Windows refused to remove before."""
    for marker in (workspace_root() / "studies").glob(f"*/{_DELETED}"):
        folder = marker.parent
        if not (folder / _FILE).exists():  # the demo comes back under its old id
            _remove(folder)
            with suppress(FileNotFoundError):
                marker.touch()  # if anything is left


def _remove(path: Path) -> None:
    close_files(path)  # Windows cannot delete an open zip
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        retry_while_in_use(lambda: path.unlink(missing_ok=True))


def _lock(study_id: str) -> FileLock:
    # One object for each file, so that `load` can take it again within `edit`.
    return FileLock(study_folder(study_id).with_suffix(".lock"), is_singleton=True)


def _migrated(study_id: str) -> dict[str, Any]:
    folder = study_folder(study_id)
    with _lock(study_id):
        saved = read_json(folder / _FILE)
        if saved["format_version"] < FORMAT_VERSION:  # unless another tab was quicker
            old = saved.get("workspace")
            save(migrations.from_version_1(folder, lambda file: _moved(read_json(file), old)))
            migrations.remove_version_1(folder)
        return read_json(folder / _FILE)


def _own(study: Study, paths: Iterable[str | Path]) -> set[Path]:
    homes = tuple(f"{study.folder / name}{os.sep}" for name in _OWN_FOLDERS)
    inside = (Path(path) for path in map(os.path.normpath, paths) if path.startswith(homes))
    return {study.folder.joinpath(*path.relative_to(study.folder).parts[:2]) for path in inside}


def _moved(saved: Any, old: str | None) -> Any:
    """Rewrite the paths into the workspace at `old`, if it has since been moved or copied."""
    if old in (None, str(workspace_root())):
        return saved
    was, now = (json.dumps(f"{root}{os.sep}")[:-1] for root in (old, workspace_root()))
    content = json.dumps(saved)
    for own in ("studies", "catalogue"):
        content = content.replace(was + own, now + own)
    return json.loads(content)
