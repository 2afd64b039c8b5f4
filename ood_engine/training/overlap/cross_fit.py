"""Several rankers, each trained without one fold, so that every row gets an unbiased score.

A network learns to score its own unlabelled rows low, the hidden anomalies among them too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ood_engine.common.progress import Progress, silent
from ood_engine.models.overlap.committee import Committee
from ood_engine.models.overlap.ranker import Ranker
from ood_engine.models.overlap.settings import Settings
from ood_engine.training.overlap.fit import Watcher, fit

NEVER = -1  # the fold of rows that every member trains on


class CrossFit(NamedTuple):
    committee: Committee
    scores: np.ndarray  # of each row, by the members that never saw it, if there are any


def cross_fit(
    rows: Tensor,
    is_anomaly: np.ndarray,
    splits: Sequence[np.ndarray],
    settings: Settings,
    *,
    seed: int = 0,
    watch: Watcher | None = None,
    progress: Progress = silent,
) -> CrossFit:
    """A member for each fold of each of `splits`. `watch` follows the first."""
    left_out = [folds == fold for folds in splits for fold in np.unique(folds[folds != NEVER])]
    members: list[Ranker] = []

    def overall(stage: str, done: int, total: int) -> None:
        progress(stage, len(members) * total + done, len(left_out) * total)

    for number, out in enumerate(left_out):
        groups = rows[~out & ~is_anomaly], rows[~out & is_anomaly]
        own_seed, watcher = seed * len(left_out) + number, None if number else watch
        members.append(fit(*groups, settings, seed=own_seed, watch=watcher, progress=overall))
    committee = Committee(members).to(rows.device).eval()
    scores = committee.each(rows).cpu().numpy()
    unseen = np.stack(left_out, axis=1)
    own = np.ma.masked_array(scores, unseen | is_anomaly[:, None])
    centres, spreads = own.mean(axis=0).filled(), own.std(axis=0).filled().clip(1e-6)
    committee.centres.copy_(torch.as_tensor(centres))
    committee.spreads.copy_(torch.as_tensor(spreads))
    voters = unseen | ~unseen.any(axis=1, keepdims=True)
    return CrossFit(committee, np.average((scores - centres) / spreads, axis=1, weights=voters))
