"""Ranks detectors and tests their differences, by a paired bootstrap over look-alike groups."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ood_engine.stats import metrics

ALL_NOVEL = "all novel sets"
_RESAMPLES = 1000


class Sample(NamedTuple):
    """One set of images, with each image's look-alike group and its score by each detector."""

    groups: np.ndarray
    scores: Mapping[Hashable, np.ndarray]


def compare(known: Sample, novel: Mapping[str, Sample], seed: int = 0) -> pd.DataFrame:
    """Return a row for each contender (a detector) and novel set, best first within each set.

    Columns: contender, set, auroc with its 95% interval (low, high), fpr95, and `p`, of a
    two-sided paired test against the set's leader, Holm-corrected for the number of rivals.
    With several sets, `ALL_NOVEL` is their unweighted mean and comes first.
    """
    rng = np.random.default_rng(seed)
    # Every contender meets the same resamples, so luck of the draw cancels in differences.
    known_weights = _resample(known.groups, rng)
    drawn, fprs = {}, {}
    for name, sample in novel.items():
        weights = _resample(sample.groups, rng)
        pairs = [(known.scores[contender], sample.scores[contender]) for contender in known.scores]
        drawn[name] = np.stack([_aurocs(*pair, known_weights, weights) for pair in pairs])
        fprs[name] = np.array([metrics.fpr95(*pair) for pair in pairs])
    if len(novel) > 1:
        drawn = {ALL_NOVEL: np.mean(list(drawn.values()), axis=0)} | drawn
        fprs[ALL_NOVEL] = np.mean(list(fprs.values()), axis=0)
    tables = []
    for name, aurocs in drawn.items():
        low, high = np.quantile(aurocs[:, 1:], [0.025, 0.975], axis=1)
        columns = {"auroc": aurocs[:, 0], "low": low, "high": high, "fpr95": fprs[name]}
        table = pd.DataFrame({"contender": list(known.scores), "set": name, **columns})
        table["p"] = _against_leader(aurocs)
        tables.append(table.sort_values("auroc", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)


def _resample(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return images x resamples of how often each is drawn. Column 0 is the sample itself."""
    names, inverse = np.unique(groups, return_inverse=True)
    counts = np.ones((len(names), 1 + _RESAMPLES), np.uint8)
    for column in range(1, 1 + _RESAMPLES):
        counts[:, column] = np.bincount(rng.integers(len(names), size=len(names)), None, len(names))
    return counts[inverse]


def _aurocs(
    known: np.ndarray, novel: np.ndarray, known_weights: np.ndarray, novel_weights: np.ndarray
) -> np.ndarray:
    """Return the AUROC under each column of weights.

    An AUROC is the mean placement of each set's scores among the other's (DeLong et al., 1988),
    so to first order a resample moves it by the change in both means: two products, no sorting.
    """
    of_novel, of_known = metrics.placements(known, novel), 1 - metrics.placements(novel, known)
    auroc = of_novel.mean()
    shifts = (
        np.einsum("i,ij->j", (placed - auroc).astype(np.float32), weights) / weights.sum(axis=0)
        for placed, weights in ((of_known, known_weights), (of_novel, novel_weights))
    )
    drawn = (auroc + sum(shifts, np.zeros(1))).clip(0, 1)
    drawn[0] = auroc
    return drawn


def _against_leader(aurocs: np.ndarray) -> np.ndarray:
    """Return each row's Holm-corrected p-value against the best row, and NaN for that one."""
    leader = aurocs[:, 0].argmax()
    gaps = aurocs[leader] - aurocs
    p = 2 * special.ndtr(-gaps[:, 0] / np.maximum(gaps[:, 1:].std(axis=1), 1e-9))
    rivals = np.array([row for row in np.argsort(p) if row != leader], dtype=int)
    p[rivals] = np.maximum.accumulate(p[rivals] * np.arange(len(rivals), 0, -1)).clip(max=1)
    p[leader] = np.nan
    return p
