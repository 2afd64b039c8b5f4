"""The paper's way of measuring: hide most labels, train on 70% of the rows, test on the rest."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.model_selection import train_test_split

from ood_engine.stats import metrics

_MOST_ROWS = 10_000


class Trial(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    labelled: np.ndarray  # for each row of `train`


def trial(truth: np.ndarray, share: float, seed: int) -> Trial:
    """Split the rows, and label `share` of the training anomalies, but at least one."""
    rng = np.random.default_rng(seed)
    rows = np.arange(len(truth))
    if len(rows) > _MOST_ROWS:
        # Anomalies are kept before other rows, since a table may have only a handful.
        kept = rng.permutation(rows[truth])[: _MOST_ROWS // 4]
        rows = np.r_[kept, rng.permutation(rows[~truth])[: _MOST_ROWS - len(kept)]]
    train, test = train_test_split(rows, test_size=0.3, stratify=truth[rows], random_state=seed)
    anomalies = rng.permutation(train[truth[train]])
    return Trial(train, test, np.isin(train, anomalies[: max(1, int(share * len(anomalies)))]))


def auc_pr(scores: np.ndarray, truth: np.ndarray) -> float:
    return metrics.aupr(scores[~truth], scores[truth])


def isolation_forest(train: np.ndarray, test: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return the scores of `test` by an isolation forest, the baseline that uses no label."""
    return -IsolationForest(random_state=seed).fit(train).score_samples(test)
