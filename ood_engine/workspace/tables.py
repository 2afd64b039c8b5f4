"""The table that a study has open on Few labels, and its jobs."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ood_engine.data.tables import read_table
from ood_engine.fewlabels import example
from ood_engine.storage.files import read_json, write_json
from ood_engine.workspace import runner, uploads
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study

_FILE = "table.json"
_LAB = "workspace.table_tasks:compare"


@dataclass(frozen=True)
class TableSpec:
    upload: str | None = None  # within the study's folder; None for the built-in example
    label: str | None = example.LABEL
    ignore: list[str] = field(default_factory=list)
    anomaly: str | None = None
    decimal: str | None = None
    network: str = "mlp"
    loss: str = "overlap"

    @classmethod
    def load(cls, study: Study) -> "TableSpec":
        try:
            return cls(**read_json(study.folder / _FILE))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def save(self, study: Study) -> None:
        write_json(study.folder / _FILE, dataclasses.asdict(self))

    def read(self, study_folder: Path) -> pd.DataFrame:
        if self.upload is None:
            return example.pumps()[0]
        return read_table(study_folder / self.upload, [self.label] if self.label else [])


def replace_table(study: Study, upload: uploads.Upload | None) -> None:
    """Without an upload, go back to the example. A file that cannot be read replaces nothing."""
    old, new = TableSpec.load(study), TableSpec()
    if upload is not None:
        path = uploads.store_file(study, upload)
        new = TableSpec(path.relative_to(study.folder).as_posix(), label=None)
        try:
            new.read(study.folder)
        except Exception:
            study.discard([path])
            raise
    new.save(study)
    study.discard([study.folder / old.upload] if old.upload else [])


def ranking(study: Study, spec: TableSpec) -> Job:
    lane: runner.Lane = "main" if spec.network == "mlp" else "long"
    params = dataclasses.asdict(spec)
    return runner.submit(study.folder, "workspace.table_tasks:rank", params, lane=lane, keep=8)


def comparison(study: Study, spec: TableSpec, *, start: bool) -> Job | None:
    """The comparison of the losses, if it has been asked for, now or before."""
    params = dataclasses.asdict(dataclasses.replace(spec, network="mlp", loss="overlap"))
    if start or Job.of(study.folder, _LAB, params).exists:
        return runner.submit(study.folder, _LAB, params, lane="long")
    return None
