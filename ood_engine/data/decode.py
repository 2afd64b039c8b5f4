"""The one decoder: any supported file or array to an upright 8-bit RGB image."""

import importlib.util
import io
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ood_engine.data import deep, limits
from ood_engine.errors import UserError, one_line

# Part of every cache key: raise it when any file's pixels change.
DECODER_VERSION = 1

Raw = bytes | Image.Image | np.ndarray

# Pillow would also hand EPS files to Ghostscript.
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF", "PPM"]
if importlib.util.find_spec("pillow_heif"):  # a bare GPU host may lack it
    import pillow_heif

    pillow_heif.register_heif_opener()
    _FORMATS.append("HEIF")
Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
_TOO_LARGE = f"larger than the limit of {limits.MAX_PIXELS // 10**6} megapixels"


def decode(raw: Raw, at_least: int | None = None, white: float | None = None) -> Image.Image:
    """Decode `raw`, or raise a UserError that says why it cannot be.

    A JPEG may come back reduced, with both sides `at_least` pixels long. `white` is the sample
    value that stands for full brightness in images of more than 8 bits.
    """
    try:
        image = _load(raw, at_least, white)
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise UserError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UserError("not an image in a supported format" if raw else "empty file") from error
    except Exception as error:  # each codec has its own kinds of error for damaged data
        raise UserError(f"damaged image: {one_line(error)}") from error
    if image.has_transparency_data:
        # Transparent pixels hide arbitrary colours, so show them as a viewer does: on white.
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def deep_samples(raw: Raw) -> np.ndarray | None:
    """The samples of an image of more than 8 bits, as height x width x channels; else None."""
    if isinstance(raw, np.ndarray):
        return None if raw.dtype == np.uint8 else _channels_last(raw)
    if isinstance(raw, Image.Image):
        return _channels_last(np.asarray(raw)) if raw.mode[0] in "IF" else None
    return deep.read(raw)


def open_header(stream: IO[bytes]) -> Image.Image:
    return Image.open(stream, formats=_FORMATS)


def is_image(stream: IO[bytes]) -> bool:
    try:
        open_header(stream)
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def _load(raw: Raw, at_least: int | None, white: float | None) -> Image.Image:
    if (samples := deep_samples(raw)) is not None:
        image = _from_array(deep.to_8_bit(samples, white))
        if not (isinstance(raw, bytes) and raw.startswith(deep.PNG)):
            return image
        # OpenCV turns a TIFF upright, but not a PNG.
        orientation = open_header(io.BytesIO(raw)).getexif().get(ExifTags.Base.Orientation, 1)
        image.getexif()[ExifTags.Base.Orientation] = orientation
    elif isinstance(raw, np.ndarray):
        return _from_array(_channels_last(raw))
    elif isinstance(raw, Image.Image):
        return ImageOps.exif_transpose(raw)
    else:
        image = open_header(io.BytesIO(raw))
        if image.width * image.height > limits.MAX_PIXELS:
            raise UserError(_TOO_LARGE)
        if at_least:
            image.draft("RGB", (at_least, at_least))
        if image.mode[0] in "IF":
            return _load(ImageOps.exif_transpose(image), at_least, white)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _channels_last(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] > 4 and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] > 4 or not array.size:
        raise UserError(f"an array of shape {array.shape} is not an image")
    return array


def _from_array(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
