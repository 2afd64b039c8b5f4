"""The tasks on the table that a study has open on Few labels, and their results."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ood_engine.data.tables import read_table
from ood_engine.fewlabels import example
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.study import store, uploads
from ood_engine.workspace.study.study import Study, TableSpec


def label_of(spec: TableSpec) -> str | None:
    return spec.label if spec.upload else example.LABEL


def read_rows(spec: TableSpec) -> pd.DataFrame:
    if spec.upload is None:
        return example.pumps()[0]
    return read_table(Path(spec.upload), [spec.label] if spec.label else [])


def replace_table(study: Study, upload: uploads.Upload | None) -> None:
    """Open an uploaded table, or without one the example. An unreadable file replaces nothing."""
    new = TableSpec(upload and str(uploads.store_file(study, upload)))
    try:
        read_rows(new)
    except Exception:
        store.discard(study, filter(None, [new.upload]))
        raise
    with store.edit(study.id) as changed:
        changed.table = new


@dataclass(frozen=True, eq=False)
class Ranking:
    rows: pd.DataFrame  # the most anomalous first
    summary: str
    labelled: np.ndarray
    frames: list[dict[str, Any]]  # the two score densities after each epoch
    # `truth`, and the scores `learnt` and `baseline`; empty with too few labels to measure on.
    curves: dict[str, np.ndarray]


@dataclass(frozen=True)
class RankTable(Task[Ranking]):
    spec: TableSpec
    keep = 8

    @property
    def lane(self) -> Lane:
        return "main" if self.spec.network == "mlp" else "long"

    def run(self, job: Job[Ranking]) -> Ranking:
        from ood_engine.workspace.tasks.table import run

        return run.rank(self.spec, job.progress)


@dataclass(frozen=True, eq=False)
class LossComparison:
    movement: list[dict[str, Any]]
    shares: list[dict[str, Any]]
    types: list[dict[str, Any]]


@dataclass(frozen=True)
class CompareLosses(Task[LossComparison]):
    spec: TableSpec

    @classmethod
    def of(cls, spec: TableSpec) -> "CompareLosses":
        """Return the task for a table. It is the same whichever network and loss are chosen."""
        return cls(dataclasses.replace(spec, network="mlp", loss="overlap"))

    @property
    def lane(self) -> Lane:
        return "long"

    def run(self, job: Job[LossComparison]) -> LossComparison:
        from ood_engine.workspace.tasks.table import run

        return run.compare(self.spec, job.progress)
