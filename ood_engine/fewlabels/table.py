"""Ranking the rows of a table, of which a few are confirmed anomalies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from ood_engine.common import text
from ood_engine.common.device import default_device
from ood_engine.common.progress import Progress, silent
from ood_engine.data.tables import require_column
from ood_engine.errors import UserError
from ood_engine.fewlabels.columns import Columns, read_columns, read_labels
from ood_engine.fewlabels.encoding import RowEncoder
from ood_engine.models.overlap.settings import Settings
from ood_engine.training.overlap.cross_fit import NEVER, CrossFit, cross_fit
from ood_engine.training.overlap.fit import Watcher

_FOLDS, _ROUNDS = 3, 3
_FEWEST_UNLABELLED = 6


@dataclass(frozen=True, eq=False)
class LabelledTable:
    table: pd.DataFrame
    columns: Columns
    is_anomaly: np.ndarray

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        label: str,
        ignore: Sequence[str] = (),
        anomaly: str | None = None,
        decimal: str | None = None,
    ) -> "LabelledTable":
        unused = [require_column(table, name) for name in (label, *ignore)]
        is_anomaly = read_labels(table[unused[0]], anomaly)
        if (others := int((~is_anomaly).sum())) < _FEWEST_UNLABELLED:
            raise UserError(
                f"Ranking needs at least {_FEWEST_UNLABELLED} rows that are not labelled as "
                f"anomalies, and the table has {others}."
            )
        return cls(table, read_columns(table.drop(columns=unused), decimal), is_anomaly)

    @cached_property
    def vectors(self) -> np.ndarray:
        return RowEncoder(self.columns)(self.columns)

    def scores(
        self, settings: Settings, watch: Watcher | None = None, progress: Progress = silent
    ) -> np.ndarray:
        if not self.is_anomaly.any():
            return self.vectors[:, -1].astype(float)
        return learn(self.vectors, self.is_anomaly, settings, watch=watch, progress=progress).scores

    def ranked(self, scores: np.ndarray) -> pd.DataFrame:
        """Return the rows as they came, most anomalous first, after `row` (from 0) and `score`."""
        rows = self.table.rename(columns={name: f"{name} (input)" for name in ("row", "score")})
        ranks = pd.DataFrame({"row": np.arange(len(rows)), "score": scores.astype(float).round(5)})
        ranked = pd.concat([ranks, rows], axis="columns")
        return ranked.sort_values("score", ascending=False, kind="stable")

    def summary(self) -> str:
        labelled = int(self.is_anomaly.sum())
        basis = (
            f"by their likeness to {text.count(labelled, 'labelled anomaly', 'labelled anomalies')}"
            if labelled
            else "by how isolated they are, because none is labelled as an anomaly"
        )
        return f"Ranked {text.count(len(self.table), 'row')} {basis}. {self.columns.summary()}"


def learn(
    vectors: np.ndarray,
    is_anomaly: np.ndarray,
    settings: Settings,
    *,
    seed: int = 0,
    rounds: int = _ROUNDS,
    hold_out_anomalies: bool = False,
    watch: Watcher | None = None,
    progress: Progress = silent,
) -> CrossFit:
    """Train rankers on folds of the rows. Identical rows share a fold, and so get one score."""
    _, kind = np.unique(vectors, axis=0, return_inverse=True)
    rng = np.random.default_rng(seed)
    splits = []
    for _ in range(1 if settings.network == "ft-transformer" else rounds):
        folds = np.full(len(vectors), NEVER)
        for group in (~is_anomaly, is_anomaly) if hold_out_anomalies else (~is_anomaly,):
            kinds, which = np.unique(kind[group], return_inverse=True)
            # Rows that are all alike have to be parted, or a member would have none.
            which = which if len(kinds) > 1 else np.arange(len(which))
            folds[group] = rng.permutation(which.max() + 1)[which] % _FOLDS
        splits.append(folds)
    rows = torch.as_tensor(vectors, device=default_device())
    return cross_fit(rows, is_anomaly, splits, settings, seed=seed, watch=watch, progress=progress)
