"""Comparing a study's models and methods on the images that all of them may be judged on."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.data.roles import Role
from ood_engine.stats.bootstrap import ALL_NOVEL, Sample, compare
from ood_engine.workspace.results.analysis import Analysis, Method
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.compare import Groups


class Contender(NamedTuple):
    model: str  # its id
    method: str


@dataclass(frozen=True)
class Comparison:
    """Its arrays follow the rows of the first analysis."""

    scores: dict[Contender, np.ndarray]
    methods: dict[Contender, Method]
    known: np.ndarray
    novel: dict[str, np.ndarray]  # masks by set name, with ALL_NOVEL first if there are several
    table: pd.DataFrame  # as `stats.bootstrap.compare` returns it

    def flagged(self, contender: Contender, rate: float) -> np.ndarray:
        calibration = self.methods[contender].calibration
        return self.scores[contender] > calibration.threshold(calibration.nearest_rate(rate))

    def pair(self, contender: Contender, novel_set: str) -> tuple[np.ndarray, np.ndarray]:
        return self.scores[contender][self.known], self.scores[contender][self.novel[novel_set]]

    def ranking(self, novel_set: str, rate: float) -> pd.DataFrame:
        """Return the table's rows for one set, with what each contender does at `rate`."""
        table = self.table[self.table.set == novel_set].reset_index(drop=True)
        flags = [self.flagged(contender, rate) for contender in table.contender]
        return table.assign(
            method=[self.methods[contender].title for contender in table.contender],
            caught=[flagged[self.novel[novel_set]].mean() for flagged in flags],
            false_alarms=[flagged[self.known].mean() for flagged in flags],
        )


def comparison(analyses: Mapping[str, Analysis], groups: Groups) -> Comparison | None:
    """Compare `analyses`, given by model id, with the `groups` of the first.

    Return None if there are no known and novel images that all of them count.
    """
    entries = [(model, a, m) for model, a in analyses.items() for m in a.methods.values()]
    return _comparison(tuple(entries), groups)


@functools.lru_cache(maxsize=4)
def _comparison(
    entries: tuple[tuple[str, Analysis, Method], ...], groups: Groups
) -> Comparison | None:
    first = entries[0][1]
    places = {analysis: _rows_of(first, analysis) for _, analysis, _ in entries}
    counted = np.ones(len(first.rows), bool)
    scores, methods = {}, {}
    for model, analysis, method in entries:
        rows = places[analysis]
        counted &= (rows >= 0) & StudyVerdicts.of(analysis, method, DEFAULT_FALSE_ALARM).counted[
            rows
        ]
        scores[Contender(model, method.name)] = method.scores[rows]
        methods[Contender(model, method.name)] = method
    known = counted & first.in_role(Role.KNOWN)
    masks = {
        key.name: counted & first.in_set(key.name)
        for key in first.judged_sets
        if key.role == Role.NOVEL
    }
    novel = {name: mask for name, mask in masks.items() if mask.any()}
    if not known.any() or not novel:
        return None

    def sample(mask: np.ndarray) -> Sample:
        return Sample(groups.numbers[mask], {contender: s[mask] for contender, s in scores.items()})

    table = compare(sample(known), {name: sample(mask) for name, mask in novel.items()})
    if len(novel) > 1:
        novel = {ALL_NOVEL: counted & first.in_role(Role.NOVEL)} | novel
    return Comparison(scores, methods, known, novel, table)


def like_for_like(each: Sequence[StudyVerdicts], method: str) -> list[StudyVerdicts]:
    """Return several models' verdicts by one method, on the images that all of them count.

    The method gives way to `auto` unless it suits them all.
    """
    suits_all = all(method in verdicts.analysis.methods for verdicts in each)
    each = [verdicts.with_method(method if suits_all else "auto") for verdicts in each]
    # As Python's own strings, which pandas looks up ten times as fast as Arrow's.
    ids = [verdicts.rows.id.astype(object) for verdicts in each]
    counted = set.intersection(*(set(own[v.counted]) for own, v in zip(ids, each, strict=True)))
    shared = (own.isin(counted).to_numpy() for own in ids)
    return [replace(v, marked=~mask) for v, mask in zip(each, shared, strict=True)]


def _rows_of(first: Analysis, other: Analysis) -> np.ndarray:
    """Return for each row of `first` the row of the same image in `other`, or -1."""
    if other.rows.id.equals(first.rows.id):
        return np.arange(len(first.rows))
    ids = other.rows.id.drop_duplicates()
    found = pd.Index(ids).get_indexer(first.rows.id)
    return np.where(found < 0, -1, ids.index.to_numpy()[found])
