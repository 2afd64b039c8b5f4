"""Images of more than 8 bits a sample, which Pillow clips or truncates."""

import io
import struct
from collections.abc import Iterable

import numpy as np
from PIL import TiffImagePlugin

from ood_engine.data import limits
from ood_engine.errors import UserError

PNG = b"\x89PNG\r\n\x1a\n"
_TIFF = (b"II*\0", b"MM\0*")
_SENSOR_WHITES = [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]


def read(data: bytes) -> np.ndarray | None:
    """The full samples of a deep PNG or TIFF file, in RGB(A) order; None for other files."""
    if data.startswith(PNG) and len(data) > 24:
        width, height, bits = struct.unpack(">IIB", data[16:25])
    elif data.startswith(_TIFF):
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[:8])
        stream = io.BytesIO(data)
        stream.seek(tags.next)
        tags.load(stream)
        width = tags.get(TiffImagePlugin.IMAGEWIDTH, 0)
        height = tags.get(TiffImagePlugin.IMAGELENGTH, 0)
        bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1]))
    else:
        return None
    if bits <= 8 or width * height > limits.MAX_PIXELS:
        return None
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise UserError(f"damaged or unsupported {bits}-bit image")
    if samples.ndim == 2:
        return samples[..., None]
    return samples[..., [2, 1, 0, 3][: samples.shape[2]]]


def to_8_bit(samples: np.ndarray, white: float | None) -> np.ndarray:
    """Scale so that `white` is 255. Never stretches to fit: a dark frame stays dark."""
    colour, alpha = _split(samples)
    # A level learnt from integers says nothing of floats in 0..1, nor the other way round.
    own = _guess_white(colour)
    if white is None or (own == 1) != (white == 1):
        white = own
    scaled = colour * np.float32(255 / white)
    if alpha.size:
        scaled = np.concatenate([scaled, alpha * np.float32(255 / _guess_white(alpha))], axis=2)
    return scaled.round().clip(0, 255).astype(np.uint8)


def shared_white(images: Iterable[np.ndarray]) -> float | None:
    """The white level of a camera, from several of its images. None if there are none."""
    colours = (_split(samples)[0] for samples in images)
    peaks = [1.0 if _guess_white(colour) == 1 else max(colour.max(), 2.0) for colour in colours]
    if not peaks:
        return None
    return 1.0 if max(peaks) == 1 else _level_above(float(max(peaks)))


def _split(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    colours = 1 if samples.shape[2] < 3 else 3
    return samples[..., :colours], samples[..., colours:]


def _guess_white(samples: np.ndarray) -> float:
    """The white level that a lone image most likely has."""
    peak = float(samples.max())
    # Processed floats overshoot 1 a little.
    if samples.dtype.kind in "fb" and peak <= 2:
        return 1.0
    if samples.dtype.itemsize != 2 or samples.dtype.kind == "f":
        return _level_above(peak)
    widened_from_8_bit = not (samples % 257).any() or not (samples % 256).any()
    return 65535.0 if peak > 4095 or widened_from_8_bit else 4095.0


def _level_above(peak: float) -> float:
    return next((level for level in _SENSOR_WHITES if peak <= level), peak)
