"""A study's lesson: its marks as they stood when Overlap was last asked to train.

Every analysis of the study is taught the same lesson, so Overlap outlives a change of model or of
images, and marking alone never moves a score.
"""

from pathlib import Path

from ood_engine.storage.files import read_json, write_json
from ood_engine.workspace import runner
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study

_TASK = "workspace.teaching:run"
_FILE = "lesson.json"


def marks(study: Study) -> dict[str, str]:
    return _read(study.folder)


def set_marks(study: Study, taught: dict[str, str]) -> None:
    """Without any, Overlap is no longer on offer."""
    write_json(study.folder / _FILE, taught)


def request(analysis_id: str) -> Job | None:
    """The job that teaches the lesson to an analysis, if there is a lesson."""
    folder, params = _lesson(analysis_id)
    return runner.submit(folder, _TASK, params, keep=12) if params["marks"] else None


def finished(analysis_id: str) -> Job | None:
    folder, params = _lesson(analysis_id)
    job = Job.of(folder, _TASK, params) if params["marks"] else None
    return job if job and job.status.state == "done" else None


def _lesson(analysis_id: str) -> tuple[Path, dict[str, object]]:
    folder = Job.by_id(analysis_id).folder.parent.parent
    return folder, {"analysis": analysis_id, "marks": _read(folder)}


def _read(folder: Path) -> dict[str, str]:
    try:
        return read_json(folder / _FILE)
    except (FileNotFoundError, ValueError):
        return {}
