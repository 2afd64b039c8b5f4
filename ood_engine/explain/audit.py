"""Ranks the images of one set by how little they fit the rest."""

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import report_skipped
from ood_engine.data.sources import Source, require_images
from ood_engine.errors import UserError
from ood_engine.models.extract import encode
from ood_engine.models.spec import DEFAULT_MODEL, AnyModel, load_model
from ood_engine.stats.neighbours import nearest


def audit(
    images: Source, model: AnyModel = DEFAULT_MODEL, *, progress: Progress = silent
) -> pd.DataFrame:
    """Rank images by how little they fit the others.

    Args:
        images: Anything that `Detector.score` takes.
        model: Anything that `Detector.fit` takes as a model.
        progress: Called with the stage, the steps done and the steps in all.

    Returns:
        The columns rank, path, label, score and error, with the worst fit first.

    Example:
        >>> audit("reference/").head(20)
    """
    listed = require_images(images, "the folder")
    report_skipped(listed.skipped)
    encoder = load_model(model, listed).encoder
    encoded = encode(encoder, listed.items, progress)
    scores = np.full(len(listed), np.nan)
    scores[encoded.ok] = misfit(torch.as_tensor(encoded.features, device=encoder.device))
    table = pd.DataFrame(
        {
            "path": [item.name for item in listed.items],
            "label": [item.label for item in listed.items],
            "score": scores,
            "error": [error or None for error in encoded.errors],
        }
    ).astype({"label": "string", "error": "string"})
    table.insert(0, "rank", table.score.rank(method="first", ascending=False).astype("Int64"))
    return table.sort_values("rank", ignore_index=True)


def misfit(features: torch.Tensor) -> np.ndarray:
    """Return each image's mean distance to its nearest others.

    Copies count once, and enough neighbours count that a few strays cannot vouch for each other.
    """
    distinct, inverse = np.unique(features.cpu().numpy(), axis=0, return_inverse=True)
    if len(distinct) < 3:
        raise UserError("An audit needs at least three different, readable images.")
    points = F.normalize(torch.as_tensor(distinct, device=features.device), dim=1)
    k = min(round(len(points) ** 0.5), 50)
    similarities = nearest(points, points, k + 1)[0][:, 1:]
    return (2 - 2 * similarities).clamp_min(0).sqrt().mean(dim=1).cpu().numpy()[inverse]
