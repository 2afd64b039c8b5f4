"""Comparing a study's models and methods on the images that all of them may be judged on."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ood_engine.stats.bootstrap import ALL_NOVEL, Sample, compare
from ood_engine.storage.files import save_arrays
from ood_engine.workspace import runner
from ood_engine.workspace.analysis import Analysis, Method
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study
from ood_engine.workspace.verdicts import Verdicts


class Contender(NamedTuple):
    model: str
    method: str


def request_groups(study: Study, analysis: Analysis) -> Job:
    return runner.submit(study.folder, "workspace.compare:find_groups", {"analysis": analysis.id})


def find_groups(job: Job) -> None:
    """The look-alike groups within each evaluation set."""
    import torch

    from ood_engine.calibration.lookalikes import look_alike_groups

    analysis = Analysis.open(job.params["analysis"])
    groups = np.zeros(len(analysis.rows), int)
    evaluated = [name for name, role in analysis.sets.items() if role != "incoming"]
    for done, name in enumerate(evaluated):
        job.progress("Finding look-alike images", done, len(evaluated))
        rows = analysis.in_set(name)
        labels = torch.tensor(analysis.rows.label.cat.codes.to_numpy(int)[rows])
        groups[rows] = look_alike_groups(torch.tensor(analysis.features[rows]), labels)
    save_arrays(job.folder / "groups.npz", groups=groups)


@dataclass(frozen=True)
class Comparison:
    """Its arrays follow the rows of the first analysis."""

    scores: dict[Contender, np.ndarray]
    methods: dict[Contender, Method]
    known: np.ndarray
    novel: dict[str, np.ndarray]  # masks by set name, with ALL_NOVEL first if there are several
    table: pd.DataFrame  # of `compare`

    def flagged(self, contender: Contender, rate: float) -> np.ndarray:
        calibration = self.methods[contender].calibration
        return self.scores[contender] > calibration.threshold(calibration.nearest_rate(rate))

    def pair(self, contender: Contender, novel_set: str) -> tuple[np.ndarray, np.ndarray]:
        return self.scores[contender][self.known], self.scores[contender][self.novel[novel_set]]

    def ranking(self, novel_set: str, rate: float) -> pd.DataFrame:
        """The table's rows for one set, with what each contender does at `rate`."""
        table = self.table[self.table.set == novel_set].reset_index(drop=True)
        flags = [self.flagged(contender, rate) for contender in table.contender]
        return table.assign(
            model=[contender.model for contender in table.contender],
            method=[self.methods[contender].title for contender in table.contender],
            caught=[flagged[self.novel[novel_set]].mean() for flagged in flags],
            false_alarms=[flagged[self.known].mean() for flagged in flags],
        )


def comparison(analyses: Mapping[str, Analysis], groups: Job) -> Comparison | None:
    """Of `analyses` by model name, with `groups` of the first. None without images to go by."""
    entries = [(name, a, m) for name, a in analyses.items() for m in a.methods.values()]
    return _comparison(tuple(entries), groups.id)


@functools.lru_cache(maxsize=4)
def _comparison(
    entries: tuple[tuple[str, Analysis, Method], ...], groups_job: str
) -> Comparison | None:
    first = entries[0][1]
    places = {analysis: _rows_of(first, analysis) for _, analysis, _ in entries}
    fair = np.ones(len(first.rows), bool)
    scores, methods = {}, {}
    for model, analysis, method in entries:
        rows = places[analysis]
        fair &= (rows >= 0) & Verdicts(analysis, method, 0.05).fair[rows]
        scores[Contender(model, method.name)] = method.scores[rows]
        methods[Contender(model, method.name)] = method
    known = fair & first.in_role("known")
    masks = {n: fair & first.in_set(n) for n, role in first.sets.items() if role == "novel"}
    novel = {name: mask for name, mask in masks.items() if mask.any()}
    if not known.any() or not novel:
        return None
    with np.load(Job.by_id(groups_job).folder / "groups.npz") as saved:
        groups = saved["groups"]

    def sample(mask: np.ndarray) -> Sample:
        return Sample(groups[mask], {contender: s[mask] for contender, s in scores.items()})

    table = compare(sample(known), {name: sample(mask) for name, mask in novel.items()})
    if len(novel) > 1:
        novel = {ALL_NOVEL: fair & first.in_role("novel")} | novel
    return Comparison(scores, methods, known, novel, table)


def _rows_of(first: Analysis, other: Analysis) -> np.ndarray:
    """For each row of `first` the same image's row in `other`, or -1."""
    if other.rows.id.equals(first.rows.id):
        return np.arange(len(first.rows))
    ids = other.rows.id.drop_duplicates()
    found = pd.Index(ids).get_indexer(first.rows.id)
    return np.where(found < 0, -1, ids.index.to_numpy()[found])
