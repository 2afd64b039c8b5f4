"""Fitting and calibrating the scorers that look at patches.

Other scorers are fitted afresh for each fold. A bank need not be: a held-out image is simply
compared with those of its patches that come from the images that its fold is fitted on.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.patch_bank import BANK_SIZE, Bank, patches_of
from ood_engine.common.progress import Progress
from ood_engine.data.items import Item
from ood_engine.data.sampling import steady_sample
from ood_engine.models.extract import encode_stream
from ood_engine.models.patch_encoder import PatchEncoder
from ood_engine.scorers.base import Scorer
from ood_engine.scorers.held_out import HeldOut, average_splits
from ood_engine.scorers.patches import KindsAndFlaws, Patches

MOST_IMAGES = 2000  # that fill the bank, and that calibrate it
_POOL = 8 * BANK_SIZE


def read_patches(
    encoder: PatchEncoder, items: Sequence[Item], progress: Progress, stage: str
) -> None:
    """Cache the patches that fitting will need, in the pass that also makes the features."""
    sample = [items[row] for row in steady_sample(items, MOST_IMAGES)]
    for _ in encode_stream(encoder, sample, progress, stage):
        pass


def fit_patches(
    encoder: PatchEncoder,
    reference: Sequence[Item],
    strangers: np.ndarray,
    whole: Scorer,
    held_out: HeldOut,
    known: Sequence[Item],
) -> tuple[dict[Patches, np.ndarray], np.ndarray]:
    """Return each patch scorer with its held-out scores, and their positions among `known`.

    `known` are the images of `held_out`, and `whole` is a fitted scorer of whole images.
    """
    progress = held_out.progress
    rows = np.setdiff1d(steady_sample(reference, MOST_IMAGES), strangers)
    images = patches_of(encoder, reference, rows, progress, "Collecting patches")
    bank = Bank.of(images, len(rows), _POOL)
    # For each split, the reference rows that may judge each held-out row.
    judges = [
        {
            row: fold.fit_rows
            for fold in split
            if fold.held_rows is not None
            for row in fold.held_rows
        }
        for split in held_out.splits
    ]

    def scores(position: int, patches: Tensor) -> list[float]:
        if held_out.rows is None:
            return bank.scores(patches, rows)
        return bank.scores(patches, *(of_row[held_out.rows[position]] for of_row in judges))

    positions = steady_sample(known, MOST_IMAGES)
    images = patches_of(encoder, known, positions, progress, "Calibrating the patches")
    by_split = np.transpose([scores(position, patches) for position, _, patches in images])
    (by_whole,) = held_out.scores([whole])
    pair = torch.tensor(np.stack([average_splits(list(by_split)), by_whole[positions]]))
    scorers = [kind.of(encoder, bank.patches, whole, pair) for kind in (Patches, KindsAndFlaws)]
    return {scorer: scorer.combine(*pair).numpy() for scorer in scorers}, positions
