"""The one decoder: any supported file or array to an upright 8-bit RGB image."""

import importlib.util
import io
import warnings
from typing import IO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from ood_engine.data import deep, limits, scientific
from ood_engine.data.deep import Levels
from ood_engine.errors import UserError

# Part of every cache key: raise it when any file's pixels change.
DECODER_VERSION = 2

Raw = bytes | Image.Image | np.ndarray

# Pillow would also hand EPS files to Ghostscript.
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF", "PPM"]
if importlib.util.find_spec("pillow_heif"):  # a bare GPU host may lack it
    import pillow_heif

    pillow_heif.register_heif_opener()
    _FORMATS.append("HEIF")
Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # Photoshop's notes pass 1 MB
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # refused below
_TURN = Image.Transpose
_TO_UPRIGHT = {
    2: _TURN.FLIP_LEFT_RIGHT,
    3: _TURN.ROTATE_180,
    4: _TURN.FLIP_TOP_BOTTOM,
    5: _TURN.TRANSPOSE,
    6: _TURN.ROTATE_270,
    7: _TURN.TRANSVERSE,
    8: _TURN.ROTATE_90,
}


def decode(raw: Raw, at_least: int | None = None, white: Levels | None = None) -> Image.Image:
    """Decode `raw`, or raise a UserError that says why it cannot be.

    A JPEG may come back reduced, with both sides `at_least` pixels long. `white` is the sample
    value that stands for full brightness in images of more than 8 bits, or a pair (black, white).
    """
    with limits.reading("damaged image"):
        try:
            return _opaque_rgb(_load(raw, at_least, white))
        except Image.DecompressionBombError as error:
            raise UserError(limits.TOO_MANY_PIXELS) from error
        except UnidentifiedImageError as error:
            cause = "not an image in a supported format" if raw else "empty file"
            raise UserError(cause) from error


def orientation(image: Image.Image) -> int:
    """Return the EXIF orientation. Damaged metadata does not make a damaged picture."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 1


def deep_samples(raw: Raw) -> np.ndarray | None:
    """Return the samples of an image of more than 8 bits, as height x width x channels."""
    if isinstance(raw, bytes) and raw.startswith((b"P2", b"P5", b"Pf")):  # PGM, read by Pillow
        raw = open_header(io.BytesIO(raw))
    samples = _samples(raw)
    return None if samples is None or samples.values.dtype == np.uint8 else samples.values


def open_header(stream: IO[bytes]) -> Image.Image:
    return Image.open(stream, formats=_FORMATS)


def is_image(stream: IO[bytes]) -> bool:
    if scientific.recognises(stream.read(scientific.HEADER_BYTES)):
        return True
    stream.seek(0)
    try:
        open_header(stream)
    except Image.DecompressionBombError:
        return True
    except Exception:  # a header that is damaged beyond recognition
        return False
    return True


def _load(raw: Raw, at_least: int | None, white: Levels | None) -> Image.Image:
    if (samples := _samples(raw)) is not None:
        pixels, turn = samples
        del samples  # they may take gigabytes, and are not needed beside the 8-bit copy
        if pixels.dtype != np.uint8:
            if isinstance(raw, np.ndarray):
                deep.refuse_normalised(pixels)
            pixels = deep.to_8_bit(pixels, white)
        return _upright(_from_array(pixels), turn)
    if isinstance(raw, Image.Image):
        return _upright(raw.copy(), orientation(raw))
    assert isinstance(raw, bytes)
    image = open_header(io.BytesIO(raw))
    limits.refuse_many_pixels(*image.size)
    # For HEIC, a draft would be the embedded thumbnail, which may show something else.
    if at_least and image.format in ("JPEG", "MPO"):
        image.draft("RGB", (at_least, at_least))
    image.load()
    if image.mode[0] in "IF":
        return _load(image, at_least, white)
    return _upright(image, orientation(image))


def _samples(raw: Raw) -> scientific.Samples | None:
    """Return the samples of an array, or of an image that Pillow cannot bring to 8 bits."""
    if isinstance(raw, np.ndarray):
        return scientific.Samples(_channels_last(raw))
    if isinstance(raw, Image.Image):
        if raw.mode[0] not in "IF":
            return None
        return scientific.Samples(_channels_last(np.asarray(raw)), orientation(raw))
    samples = scientific.read(raw)
    # Pillow would decode the whole of a PNG in its search for EXIF data.
    if samples and raw.startswith(scientific.PNG) and b"eXIf" in raw:
        return samples._replace(orientation=orientation(open_header(io.BytesIO(raw))))
    return samples


def _upright(image: Image.Image, exif_orientation: int) -> Image.Image:
    # ImageOps.exif_transpose also rewrites the metadata, and fails on many a camera's.
    turn = _TO_UPRIGHT.get(exif_orientation)
    return image if turn is None else image.transpose(turn)


def _opaque_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        # Transparent pixels hide arbitrary colours, so show them as a viewer does: on white.
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _channels_last(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] > 4 and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] > 4 or not array.size or array.dtype.kind not in "biuf":
        raise UserError(f"an array of {array.dtype} and shape {array.shape} is not an image")
    return array


def _from_array(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
