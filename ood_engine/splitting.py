"""Divides the images of known classes into a reference and a set to measure on."""

import numpy as np
import torch

from ood_engine.calibration.lookalikes import look_alike_groups, split
from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import ImageSet, Item
from ood_engine.errors import UserError
from ood_engine.models.extract import encode
from ood_engine.models.spec import AnyModel, load_model

FOLDS = 4  # one of them is held out


def hold_out(images: ImageSet, model: AnyModel, progress: Progress = silent) -> list[Item]:
    """Return about a quarter of each class, to be kept out of the reference.

    Images that look alike to `model` stay on one side, since a near-copy in the reference would
    make a held-out image seem more familiar than new ones are. Every class stays in the reference.
    """
    encoder = load_model(model, images).encoder
    encoded = encode(encoder, images.items, progress, "Finding look-alikes")
    distinct = encoded.distinct()
    if not distinct.items:
        raise UserError("None of the known images can be read.")
    _, labels = np.unique([item.label or "" for item in distinct.items], return_inverse=True)
    groups = look_alike_groups(torch.as_tensor(distinct.features), torch.as_tensor(labels))
    folds = split(groups, labels, FOLDS)
    # The fold nearest to its due share, since one large group may fill another.
    is_held = folds == np.abs(np.bincount(folds, minlength=FOLDS) - len(folds) / FOLDS).argmin()
    is_held &= np.isin(labels, labels[~is_held])
    if not is_held.any():
        raise UserError("The known images are too few, or too much alike, to hold any out.")
    held = {distinct.digests[row] for row in np.flatnonzero(is_held)}
    pairs = zip(encoded.items, encoded.digests, strict=True)
    return [item for item, digest in pairs if digest in held]
