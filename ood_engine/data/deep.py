"""Images of more than 8 bits a sample, which Pillow clips or truncates."""

import io
import struct
from collections.abc import Iterable

import numpy as np
from PIL import TiffImagePlugin as tiff

from ood_engine.data import limits
from ood_engine.errors import UserError

PNG = b"\x89PNG\r\n\x1a\n"
TIFF = (b"II*\0", b"MM\0*", b"II+\0")  # the last is BigTIFF
_SENSOR_WHITES = [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]


def read(data: bytes) -> np.ndarray | None:
    """The full samples of a deep PNG or TIFF file, in RGB(A) order; None for other files."""
    if data.startswith(TIFF):
        return _read_tiff(data)
    if data.startswith(PNG) and len(data) > 24:
        width, height, bits = struct.unpack(">IIB", data[16:25])
        if bits > 8 and width * height <= limits.MAX_PIXELS:
            return _by_opencv(data)
    return None


def _read_tiff(data: bytes) -> np.ndarray | None:
    tags = tiff.ImageFileDirectory_v2(data[: 16 if data.startswith(TIFF[-1]) else 8])
    stream = io.BytesIO(data)
    stream.seek(tags.next)
    tags.load(stream)
    pixels = tags.get(tiff.IMAGEWIDTH, 0) * tags.get(tiff.IMAGELENGTH, 0)
    if max(tags.get(tiff.BITSPERSAMPLE, [1])) <= 8 or pixels > limits.MAX_PIXELS:
        return None
    if (bands := tags.get(tiff.SAMPLESPERPIXEL, 1)) > 4:
        raise UserError(f"{bands} bands; save one or three of them")
    # OpenCV knows more compressions, but no half floats, and it scrambles separate planes.
    is_planar = bands > 1 and tags.get(tiff.PLANAR_CONFIGURATION) == 2
    samples = None if is_planar else _by_opencv(data)
    if samples is None:
        import tifffile

        samples = tifffile.imread(io.BytesIO(data), key=0)
        samples = np.moveaxis(samples, 0, 2) if is_planar else np.atleast_3d(samples)
    white_is_zero = tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == 0
    return ~samples if white_is_zero and samples.dtype.kind == "u" else samples


def _by_opencv(data: bytes) -> np.ndarray | None:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        return None
    if samples.ndim == 2:
        return samples[..., None]
    return samples[..., [2, 1, 0, 3][: samples.shape[2]]]


def to_8_bit(samples: np.ndarray, white: float | None) -> np.ndarray:
    """Scale so that `white` is 255. Never stretches to fit: a dark frame stays dark."""
    colour, alpha = _split(samples)
    # A level learnt from integers says nothing of floats in 0..1, nor the other way round.
    own = _guess_white(colour)
    if white is None or (own == 1) != (white == 1) or _widened_from_8_bit(colour):
        white = own
    scaled = colour * np.float32(255 / white)
    if alpha.size:
        scaled = np.concatenate([scaled, alpha * np.float32(255 / _guess_white(alpha))], axis=2)
    return scaled.round().clip(0, 255).astype(np.uint8)


def shared_white(images: Iterable[np.ndarray]) -> float | None:
    """The white level of a camera, from several of its images. None if there are none."""
    colours = (_split(samples)[0] for samples in images)
    peaks = list(map(_peak, colours))
    if not peaks:
        return None
    return 1.0 if max(peaks) == 1 else _level_above(float(max(peaks)))


def refuse_normalised(samples: np.ndarray) -> None:
    """An array that is ready for a network would lose its darker half without a word."""
    if samples.dtype.kind == "f" and samples.min() < -0.5 and samples.max() < 4:
        raise UserError("its values look normalised; give pixels in 0..1 or 0..255")


def _peak(colour: np.ndarray) -> float:
    own = _guess_white(colour)
    return own if own == 1 or _widened_from_8_bit(colour) else max(float(colour.max()), 2.0)


def _widened_from_8_bit(samples: np.ndarray) -> bool:
    if samples.dtype.kind != "u" or samples.dtype.itemsize != 2 or not samples.any():
        return False
    # A flat frame of 1,024 or 2,048 is no evidence of a shift by eight bits.
    is_shifted = not (samples & 255).any() and len(np.unique(samples)) > 4
    return is_shifted or not (samples % 257).any()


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
    return 65535.0 if peak > 4095 or _widened_from_8_bit(samples) else 4095.0


def _level_above(peak: float) -> float:
    return next((level for level in _SENSOR_WHITES if peak <= level), peak)
