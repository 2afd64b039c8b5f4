"""Training the Overlap scorer on marked images, and calibrating it.

The networks see the reference and the marks, and no other image. So figures on images unlike
the marked ones are fair, and hold for the new images that a saved detector meets.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.lookalikes import LookAlikes, look_alike_groups, split
from ood_engine.calibration.p_values import Calibration
from ood_engine.common.device import precise
from ood_engine.common.progress import Progress, silent
from ood_engine.errors import UserError
from ood_engine.fewlabels.epochs import Epochs
from ood_engine.models.heads import Outputs
from ood_engine.models.overlap.settings import Settings
from ood_engine.scorers import Reference, Scorer
from ood_engine.scorers.overlap import Overlap, combine, network_inputs
from ood_engine.scorers.surprise import knots_of
from ood_engine.training.overlap.cross_fit import NEVER, cross_fit

_FOLDS, _ENOUGH_REFERENCE = 5, 4000
_SETTINGS = Settings(epochs=12, steps=5, decay=0.3)


class OverlapTraining(NamedTuple):
    scorer: Overlap
    calibration: Calibration
    reference_scores: np.ndarray  # NaN where the image was not held out
    frames: list[dict[str, Any]]  # of `Epochs`


def train_overlap(
    reference: Reference,
    base: Scorer,
    known: np.ndarray | Outputs,
    marked: Outputs,
    is_novel: np.ndarray,
    *,
    known_scores: np.ndarray | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> OverlapTraining:
    """Train Overlap on the `marked` images, and calibrate it on the same images as `base`.

    `known` is either the outputs of a separate calibration set, or the cross-fitted score by `base`
    of each reference image, with NaN for those that were not held out. A `base` that needs more
    than those outputs, as patches do, gives its scores of the calibration set as `known_scores`.
    """
    if not is_novel.any():
        raise UserError("Overlap needs at least one judged image that is marked as novel.")
    base_scores = known if isinstance(known, np.ndarray) else np.full(len(reference), np.nan)
    used, groups, folds = _sample(reference, ~np.isnan(base_scores))
    unit = reference.outputs.unit[used]
    centre = unit.mean(dim=0)
    tensors = {"centre": centre, "scale": (unit - centre).square().mean().sqrt().clamp_min(1e-6)}

    # Images marked fine are the hard cases: repeated, they weigh against a large reference.
    fine = int((~is_novel).sum())
    repeats = max(1, len(used) // max(100, 5 * fine))
    marks = np.repeat(np.arange(len(is_novel)), np.where(is_novel, 1, repeats))
    rows = network_inputs(torch.cat([unit, marked.unit[marks]]), tensors)
    is_anomaly = np.r_[np.zeros(len(used), bool), is_novel[marks]]
    splits, epochs = [np.r_[folds, np.full(len(marks), NEVER)]], Epochs(rows, is_anomaly)
    committee, learnt = cross_fit(
        rows, is_anomaly, splits, _SETTINGS, seed=seed, watch=epochs, progress=progress
    )

    held = ~np.isnan(base_scores[used])
    pair: list[Tensor]
    if isinstance(known, Outputs):
        learnt_known = precise(committee(network_inputs(known.unit, tensors)))
        by_base = base(known) if known_scores is None else learnt_known.new_tensor(known_scores)
        pair = [by_base, learnt_known]
        groups = look_alike_groups(known.embedding, known.logits.argmax(dim=1))
    else:
        pair = [torch.as_tensor(s[held]).double() for s in (known[used], learnt[: len(used)])]
        groups = groups[held]
    tensors["knots"] = torch.stack([knots_of(scores) for scores in pair]).to(centre.device)
    held_out = combine(pair[0], pair[1], tensors["knots"]).cpu().numpy()
    reference_scores = np.full(len(reference), np.nan)
    if held.any():
        reference_scores[used[held]] = held_out
    scorer = Overlap.of(base, committee, tensors, int(is_novel.sum()), fine)
    return OverlapTraining(
        scorer, Calibration.of(held_out, groups), reference_scores, epochs.frames
    )


def with_look_alikes(features: np.ndarray, labels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Return the mask `marked`, widened to the images that look like a marked one."""
    if len(marked) < 3:
        return marked
    grouping = LookAlikes(torch.tensor(features), torch.tensor(labels)).usual
    widened = np.ones(len(marked), bool)
    widened[grouping.unlike(np.flatnonzero(marked))] = False
    return widened


def _sample(reference: Reference, held_out: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the reference rows to train on, with their look-alike groups and their folds.

    All held-out rows are among them.
    """

    def draw() -> tuple[np.ndarray, ...]:
        shuffled = np.random.default_rng(0).permutation(len(reference))
        order = shuffled[np.argsort(~held_out[shuffled], kind="stable")]
        rows = np.sort(order[: max(_ENOUGH_REFERENCE, int(held_out.sum()))])
        part = reference.subset(rows)
        groups = part.groups if part.groups.any() else np.arange(len(part))
        return rows, groups, split(groups, part.labels.cpu().numpy(), _FOLDS)

    return reference.shared(("overlap sample", held_out.tobytes()), draw)
