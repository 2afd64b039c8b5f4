"""Turns the rows of a table into vectors."""

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from ood_engine.fewlabels.columns import Columns
from ood_engine.stats.neighbours import nearest

_MOST_CATEGORIES, _MOST_NEIGHBOURS, _NEIGHBOURS = 30, 10_000, 5


class RowEncoder:
    """Scales numbers, marks missing ones, one-hot encodes categories, and adds isolation.

    A row's isolation is the standardised log of its mean distance to its nearest rows.
    """

    def __init__(self, columns: Columns) -> None:
        numbers = columns.numbers
        low, self._centre, high = numbers.quantile([0.1, 0.5, 0.9]).to_numpy(float)
        spread = np.where(high > low, (high - low) / 2.56, numbers.std().to_numpy(float))
        self._spread = np.where(spread > 0, spread, 1.0)
        self._with_missing = numbers.columns[numbers.isna().any()]
        self._categories = {
            name: values.fillna("").value_counts().index[:_MOST_CATEGORIES]
            for name, values in columns.categories.items()
        }
        rows = self.plain(columns)
        sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_NEIGHBOURS])
        self._sample = rows[sample]
        distances = self._distances(rows[sample])
        self._floor = 0.05 * distances.mean() + 1e-9
        logs = np.log(distances + self._floor)
        self._isolation = logs.mean(), max(logs.std(), 0.01)

    def __call__(self, columns: Columns) -> np.ndarray:
        """Return a vector for each row. Its last entry is the isolation, which needs no label."""
        rows = self.plain(columns)
        mean, spread = self._isolation
        isolation = (np.log(self._distances(rows) + self._floor) - mean) / spread
        return np.column_stack([rows, isolation]).astype(np.float32)

    def plain(self, columns: Columns) -> np.ndarray:
        """Return a vector for each row, without the isolation."""
        # The inverse hyperbolic sine leaves the bulk as it is and draws long tails in.
        scaled = np.arcsinh((columns.numbers.to_numpy(float) - self._centre) / self._spread)
        parts = [np.nan_to_num(scaled), columns.numbers[self._with_missing].isna().to_numpy(bool)]
        for name, known in self._categories.items():
            codes = pd.Index(known).get_indexer(columns.categories[name].fillna(""))
            parts.append(codes[:, None] == np.arange(len(known)))
        return np.hstack(parts)

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's mean distance to its nearest sampled rows, other than itself."""
        # The nearest b to q has the largest q.b - |b|^2 / 2, which is an inner product.
        bank = torch.tensor(np.c_[self._sample, np.square(self._sample).sum(axis=1) / -2]).float()
        queries = F.normalize(F.pad(torch.tensor(rows).float(), (0, 1), value=1), dim=1)
        neighbours = nearest(queries, bank, _NEIGHBOURS + 1)[1].numpy().T
        found = np.sort([np.linalg.norm(rows - self._sample[n], axis=1) for n in neighbours], 0).T
        finds_itself = found[:, 0] < 1e-5
        return np.where(finds_itself, found[:, 1:].mean(axis=1), found[:, :-1].mean(axis=1))
