"""An estimate of where an image is unusual, for methods that judge it only as a whole.

After SPADE (Cohen and Hoshen, 2020): each patch is compared with every patch of the few reference
images that resemble the image most. A method that looks for flaws has a heat map of its own.
"""

import numpy as np
import torch
import torch.nn.functional as F

from ood_engine.models.patch_encoder import distance_to

MATCHES = 4  # reference images to compare with
_FINE_ENOUGH = 100  # patches
_ROUNDING = 1e-3


def estimate(patches: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Return a value for each of an image's rows x columns of `patches`: 0 for the half that the
    patches of `matches` match better, and 1 where they match worst."""
    mismatch = distance_to(torch.from_numpy(matches).flatten(0, 2), torch.from_numpy(patches))
    if mismatch.numel() >= _FINE_ENOUGH:  # one odd patch does not make a region
        mismatch = F.avg_pool2d(mismatch[None], 3, stride=1, padding=1, count_include_pad=False)[0]
    excess = (mismatch - mismatch.median()).clamp_min(0)
    return (excess / excess.max().clamp_min(_ROUNDING)).numpy()
