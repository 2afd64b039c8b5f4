"""From a decoded image to what a network takes."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ood_engine.data import content, memory
from ood_engine.data.decode import Raw, decode
from ood_engine.data.deep import Levels, describe
from ood_engine.data.items import Item
from ood_engine.errors import UserError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
SMALL_IMAGE = 64  # pixels; networks for such images are quick, and trained otherwise
RESIZE_MODES = {
    "crop": "Keep a central square, and ignore the rest of the image.",
    "squash": "Stretch the whole image to the input's shape.",
    "pad": "Shrink the whole image without distortion, and fill the margins.",
}
_MOST_MEAN = 10
_ASPECT_STEP, _MOST_ASPECT_STEPS = 4 / 3, 5  # 4:3, 16:9, ... up to about 4:1
_ASPECT_SAMPLE = 32
Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class Preprocessing:
    """How an image is resized and normalised for a network."""

    size: int = 224  # the side of the input, or of a square with about the input's area
    crop: float = 1.0  # the share that is kept of the shorter side, or of both sides if squashed
    mean: tuple[float, ...] = IMAGENET_MEAN  # one value for a grey network, three for RGB
    std: tuple[float, ...] = IMAGENET_STD
    interpolation: str = "bicubic"
    white: Levels | None = None  # of images deeper than 8 bits; None guesses it image by image
    resize: str = "crop"  # one of RESIZE_MODES
    shape: tuple[int, int] | None = None  # the input's height and width, if it is not square

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", tuple(map(float, self.mean)))
        object.__setattr__(self, "std", tuple(map(float, self.std)))
        if isinstance(self.white, list):  # from JSON
            object.__setattr__(self, "white", tuple(self.white))
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean) or min(self.std) <= 0:
            raise UserError("Mean and std need one or three values each, and std must be above 0.")
        if not all(abs(value) <= _MOST_MEAN for value in self.mean + self.std):
            raise UserError("Mean and std are for pixels in 0..1. Divide yours by 255.")
        if not 8 <= self.size <= 2048 or not 0 < self.crop <= 1:
            raise UserError("The input size must be 8 to 2,048 pixels, and the crop within (0, 1].")

        if self.resize not in RESIZE_MODES:
            raise UserError(f"Resize by {', '.join(RESIZE_MODES)}; got {self.resize!r}.")
        if self.resize == "pad" and self.crop != 1:
            raise UserError("A crop cannot go with pad, which keeps the whole image.")
        if self.interpolation.upper() not in Image.Resampling.__members__:
            raise UserError(f"Interpolate by bilinear or bicubic; got {self.interpolation!r}.")
        if self.shape is not None:
            object.__setattr__(self, "shape", tuple(map(int, self.shape)))
            if self.resize == "crop" or not all(8 <= side <= 4 * 2048 for side in self.shape):
                raise UserError(f"Images cannot be resized to {self.shape} by {self.resize}.")

    @classmethod
    def of_sizes(cls, size: int, resized: int, **fields: Any) -> "Preprocessing":
        """Return the equal of `Resize(resized)` followed by `CenterCrop(size)`."""
        return cls(size, size / (resized + 0.01) if resized > size else 1.0, **fields)

    def summary(self) -> str:
        _, height, width = self.input_shape
        mean, std = (", ".join(f"{value:.4g}" for value in v) for v in (self.mean, self.std))
        kept = f", keeping {self.crop:.3g}" if self.crop < 1 else ""
        deep = f"; deep images in the range of {describe(self.white)}" if self.white else ""
        geometry = f"{width} × {height} px, {self.resize}{kept}, {self.interpolation}"
        return f"{geometry}; mean {mean}; std {std}{deep}"

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of the network's input."""
        return self.channels, *(self.shape or (self.size, self.size))

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def shorter_side(self) -> int:
        """The fewest pixels that a side of an image needs, so that it is not enlarged."""
        return int(max(self.input_shape[1:]) / self.crop)

    @property
    def halves(self) -> bool:
        """Whether every large image is first halved as often as it can be, as a JPEG is when it
        is decoded. An image then scores alike as a JPEG, as a PNG and in an exported file.

        A crop does not, since checkpoints and the detectors of 0.1.0 were made without it.
        """
        return self.resize != "crop"

    @property
    def resample(self) -> Image.Resampling:
        return Image.Resampling[self.interpolation.upper()]

    def box(self, width: int, height: int) -> Box:
        """Return the part of an image that the network sees."""
        if self.resize != "crop":
            across, down = (side * (1 - self.crop) / 2 for side in (width, height))
            return across, down, width - across, height - down
        side = min(width, height) * self.size / self.shorter_side
        return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2

    def target(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Return the part of the network's input that an image's `box` fills."""
        _, rows, columns = self.input_shape
        if self.resize != "pad":
            return 0, 0, columns, rows
        scale = min(columns / width, rows / height)
        across, down = max(1, round(width * scale)), max(1, round(height * scale))
        left, top = (columns - across) // 2, (rows - down) // 2
        return left, top, left + across, top + down

    def pixels(self, raw: Raw) -> np.ndarray:
        """Return exactly what the network sees, as height x width x channels of uint8."""
        channels, height, width = self.input_shape
        shape = (height, width, channels)
        fits = isinstance(raw, np.ndarray) and raw.dtype == np.uint8 and self.crop == 1
        if fits and isinstance(raw, np.ndarray) and np.atleast_3d(raw).shape == shape:
            return raw.reshape(shape)
        with memory.PIXELS.hold(memory.decoded_bytes(raw)):
            image = decode(raw, self.shorter_side, self.white)
            if self.halves and (times := min(image.size) // self.shorter_side) > 1:
                image = image.reduce(2 ** (times.bit_length() - 1))
            left, top, right, bottom = self.target(*image.size)
            image = self._resized(image, right - left, bottom - top)
        resized = np.atleast_3d(np.asarray(image.convert("L") if channels == 1 else image))
        if resized.shape == shape:
            return resized
        # Margins take the mean colour, which normalises to zero.
        padded = np.full(shape, np.clip(np.round(255 * np.array(self.mean)), 0, 255), np.uint8)
        padded[top:bottom, left:right] = resized
        return padded

    def _resized(self, image: Image.Image, width: int, height: int) -> Image.Image:
        left, top, right, bottom = box = self.box(*image.size)
        if not self.halves:
            return image.resize((width, height), self.resample, box, reducing_gap=3)
        # Across and then down, as an exported file does. Pillow's own order varies with the shape,
        # and in int8 even the rounding shows in the score.
        across = image.resize((width, image.height), self.resample, (left, 0, right, image.height))
        return across.resize((width, height), self.resample, (0, top, width, bottom))

    def normalise(self, pixels: Tensor) -> Tensor:
        """Standardise a batch x channels x height x width tensor of values in 0..255."""
        mean = torch.tensor(self.mean, device=pixels.device).view(1, -1, 1, 1)
        std = torch.tensor(self.std, device=pixels.device).view(1, -1, 1, 1)
        return torch.addcmul(-mean / std, pixels.float(), 1 / (255 * std))


def usual_aspect(items: Sequence[Item]) -> float:
    """Return the width over height that most of `items` have, or 1 if they disagree.

    It moves in coarse steps, so that a few more images do not change every image's features.
    """
    steps = []
    for item in items[:: max(1, len(items) // _ASPECT_SAMPLE)]:
        with contextlib.suppress(UserError):  # reported when it is encoded
            width, height = content.picture(item, at_least=64).size
            steps.append(math.log(width / height, _ASPECT_STEP))
    nearest_to_square = np.clip(0, *np.quantile(steps or [0], [0.25, 0.75]))
    return _ASPECT_STEP ** int(
        np.clip(round(nearest_to_square), -_MOST_ASPECT_STEPS, _MOST_ASPECT_STEPS)
    )


def shape_for(aspect: float, size: int, multiple: int) -> tuple[int, int] | None:
    """Return a height and width with about the area of `size` squared, or None for that square."""
    height, width = (
        multiple * max(1, round(size * aspect**power / multiple)) for power in (-0.5, 0.5)
    )
    return None if height == width or size <= SMALL_IMAGE else (height, width)


def as_batch(images: list[np.ndarray] | np.ndarray, device: torch.device) -> Tensor:
    """Stack height x width x channels arrays as a channels-last batch on `device`."""
    return torch.from_numpy(np.stack(list(images))).to(device).permute(0, 3, 1, 2)
