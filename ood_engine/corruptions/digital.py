"""Corruptions that come from processing or storing an image."""

import math
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor

from ood_engine.corruptions import filters
from ood_engine.corruptions.dose import Dose


def contrast(images: Tensor, dose: Dose) -> Tensor:
    """Lower the contrast by pulling each channel towards its mean."""
    kept = dose.pick(0.4, 0.3, 0.2, 0.1, 0.05) ** dose.strength
    return images.mean(dim=(2, 3), keepdim=True).lerp(images, kept)


def elastic(images: Tensor, dose: Dose) -> Tensor:
    """Warp each image by a random field, which is kept smooth even for a small image."""
    shift = dose.pick(1.0, 1.3, 1.7, 2.0, 2.4) * dose.length / dose.strength  # root mean square
    sigma = max(2.24 * dose.length, 1.5)
    field = filters.gaussian_filter(dose.draws.uniform(2, *images.shape[2:]).sub_(0.5), sigma)
    # Smoothing leaves white noise 1 / (2 sqrt(pi) sigma) of its spread, here 1 / sqrt(12).
    return filters.displace(images, field.mul_(shift * sigma * math.sqrt(48 * math.pi)))


def pixelate(images: Tensor, dose: Dose) -> Tensor:
    """Give each block of pixels its mean colour."""
    block = 1 + (1 / dose.pick(0.6, 0.5, 0.4, 0.3, 0.25) - 1) * dose.length
    for _ in range(2):
        side = images.shape[2]
        places = torch.arange(side, device=images.device)
        blocks = (2 * places + 1) * int(side / block) // (2 * side)
        members = (blocks == places[: int(side / block), None]).float()
        images = ((members / members.sum(dim=1, keepdim=True)) @ images)[:, :, blocks].mT
    return images


def jpeg(images: Tensor, dose: Dose) -> Tensor:
    """Compress and decompress with the real JPEG codec, which runs on the CPU."""
    # libjpeg's scale: its quantisation steps, in per cent of those at quality 50.
    steps = 5000 / dose.pick(25, 18, 15, 10, 7) * dose.strength
    options = [cv2.IMWRITE_JPEG_QUALITY, round(5000 / steps if steps > 100 else 100 - steps / 2)]
    arrays = images.byte().flip(1).permute(0, 2, 3, 1).contiguous().cpu().numpy()

    def recode(part: np.ndarray) -> None:
        for array in part:
            decoded = cv2.imdecode(cv2.imencode(".jpg", array, options)[1], cv2.IMREAD_UNCHANGED)
            array[:] = np.atleast_3d(np.asarray(decoded))

    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(recode, np.array_split(arrays, threads)))
    return torch.from_numpy(arrays).to(images.device).permute(0, 3, 1, 2).flip(1).float()
