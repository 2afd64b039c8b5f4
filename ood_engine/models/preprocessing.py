"""From a decoded image to what a network takes."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ood_engine.data.decode import Raw, decode
from ood_engine.errors import UserError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
SMALL_IMAGE = 64  # pixels; networks for such images are quick, and trained otherwise
_MOST_MEAN = 10


@dataclass(frozen=True)
class Preprocessing:
    size: int = 224
    crop: float = 1.0  # the share of the shorter side that the central square keeps
    mean: tuple[float, ...] = IMAGENET_MEAN  # one value for a grey network, three for RGB
    std: tuple[float, ...] = IMAGENET_STD
    interpolation: str = "bicubic"
    white: float | None = None  # of images deeper than 8 bits; None guesses it image by image

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", tuple(map(float, self.mean)))
        object.__setattr__(self, "std", tuple(map(float, self.std)))
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean) or min(self.std) <= 0:
            raise UserError("Mean and std need one or three values each, and std must be above 0.")
        if not all(abs(value) <= _MOST_MEAN for value in self.mean + self.std):
            raise UserError("Mean and std are for pixels in 0..1. Divide yours by 255.")
        if not 8 <= self.size <= 2048 or not 0 < self.crop <= 1:
            raise UserError("The input size must be 8 to 2,048 pixels, and the crop within (0, 1].")

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def shorter_side(self) -> int:
        return int(self.size / self.crop)

    @property
    def resample(self) -> Image.Resampling:
        return Image.Resampling[self.interpolation.upper()]

    def box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The part of an image that the network sees: left, top, right, bottom."""
        side = min(width, height) * self.size / self.shorter_side
        return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2

    def pixels(self, raw: Raw) -> np.ndarray:
        """Exactly what the network sees, as size x size x channels of uint8."""
        shape = (self.size, self.size, self.channels)
        fits = isinstance(raw, np.ndarray) and raw.dtype == np.uint8 and self.crop == 1
        if fits and isinstance(raw, np.ndarray) and np.atleast_3d(raw).shape == shape:
            return raw.reshape(shape)
        image = decode(raw, self.shorter_side, self.white)
        image = image.resize(shape[:2], self.resample, self.box(*image.size), reducing_gap=3)
        return np.asarray(image.convert("L") if self.channels == 1 else image).reshape(shape)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Standardise a batch x channels x height x width tensor of values in 0..255."""
        mean = torch.tensor(self.mean, device=pixels.device).view(1, -1, 1, 1)
        std = torch.tensor(self.std, device=pixels.device).view(1, -1, 1, 1)
        return torch.addcmul(-mean / std, pixels.float(), 1 / (255 * std))


def as_batch(images: list[np.ndarray] | np.ndarray, device: torch.device) -> Tensor:
    """Stack height x width x channels arrays as a channels-last batch on `device`."""
    return torch.from_numpy(np.stack(list(images))).to(device).permute(0, 3, 1, 2)
