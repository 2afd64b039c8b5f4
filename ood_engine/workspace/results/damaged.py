"""An image of an analysis as a robustness sweep has damaged it. Importing this loads PyTorch."""

import numpy as np
import torch

from ood_engine.corruptions.apply import corrupt, seeds_of
from ood_engine.corruptions.catalogue import Condition
from ood_engine.data import content
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.storage import bundle
from ood_engine.workspace.results.analysis import Analysis


def damaged_pixels(analysis: Analysis, row: int, condition: Condition) -> np.ndarray:
    """Return the very pixels that the model got, as height x width x channels."""
    # Only the description: building the network would keep a gallery's pictures waiting.
    described = bundle.describe(analysis.fit.model_file) or {}
    preprocessing = Preprocessing(**described["model"]["encoder"]["preprocessing"])
    clean = torch.tensor(preprocessing.pixels(content.load(analysis.item(row))))
    seeds = seeds_of([analysis.rows.digest.iat[row]], condition.corruption)
    return corrupt(clean.permute(2, 0, 1)[None], *condition, seeds)[0].permute(1, 2, 0).numpy()
