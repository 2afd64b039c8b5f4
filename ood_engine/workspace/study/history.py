"""The last steps of review, which can be undone."""

from dataclasses import dataclass, field

from ood_engine.storage import records
from ood_engine.storage.files import read_json, write_json
from ood_engine.workspace.study.sets import new_id
from ood_engine.workspace.study.study import Study

_FILE = "history.json"
_STEPS_KEPT = 30


@dataclass
class Step:
    words: str  # what it did, as in "Undo marking 3 images as novel"
    marks: dict[str, str | None] = field(default_factory=dict)  # as they were before it
    sources: list[str] = field(default_factory=list)  # the ids of those that it added
    id: str = field(default_factory=new_id)


def steps(study: Study) -> list[Step]:
    """Return them oldest first, without the additions that have since been removed."""
    try:
        saved = records.from_plain(read_json(study.folder / _FILE), list[Step])
    except (FileNotFoundError, ValueError):
        return []
    present = {source.id for source in study.sources}
    return [step for step in saved if step.marks or present.intersection(step.sources)]


def write(study: Study, kept: list[Step]) -> None:
    write_json(study.folder / _FILE, records.to_plain(kept[-_STEPS_KEPT:]))
