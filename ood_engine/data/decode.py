"""The one decoder: any supported file or array to an upright 8-bit RGB image."""

import importlib.util
import io
import warnings
from typing import IO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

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
_TOO_LARGE = f"larger than the limit of {limits.MAX_PIXELS // 10**6} megapixels"


def decode(raw: Raw, at_least: int | None = None, white: float | None = None) -> Image.Image:
    """Decode `raw`, or raise a UserError that says why it cannot be.

    A JPEG may come back reduced, with both sides `at_least` pixels long. `white` is the sample
    value that stands for full brightness in images of more than 8 bits.
    """
    try:
        return _opaque_rgb(_load(raw, at_least, white))
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise UserError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UserError("not an image in a supported format" if raw else "empty file") from error
    except Exception as error:  # each codec has its own kinds of error for damaged data
        raise UserError(f"damaged image: {one_line(error)}") from error


def orientation(image: Image.Image) -> int:
    """The EXIF orientation. Damaged metadata does not make a damaged picture."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 1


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
    if stream.read(4) in deep.TIFF:  # Pillow does not know them all
        return True
    stream.seek(0)
    try:
        open_header(stream)
    except Image.DecompressionBombError:
        return True
    except Exception:  # a header that is damaged beyond recognition
        return False
    return True


def _load(raw: Raw, at_least: int | None, white: float | None) -> Image.Image:
    if (samples := deep_samples(raw)) is not None:
        if isinstance(raw, np.ndarray):
            deep.refuse_normalised(samples)
        image = _from_array(deep.to_8_bit(samples, white))
        # OpenCV turns a TIFF upright, but not a PNG.
        if isinstance(raw, bytes) and raw.startswith(deep.PNG):
            return _upright(image, open_header(io.BytesIO(raw)))
        return _upright(image, raw) if isinstance(raw, Image.Image) else image
    if isinstance(raw, np.ndarray):
        return _from_array(_channels_last(raw))
    if isinstance(raw, Image.Image):
        return _upright(raw.copy(), raw)
    image = open_header(io.BytesIO(raw))
    if image.width * image.height > limits.MAX_PIXELS:
        raise UserError(_TOO_LARGE)
    if at_least:
        image.draft("RGB", (at_least, at_least))
    image.load()
    return _load(image, at_least, white) if image.mode[0] in "IF" else _upright(image, image)


def _upright(image: Image.Image, tagged: Image.Image) -> Image.Image:
    # ImageOps.exif_transpose also rewrites the metadata, and fails on many a camera's.
    turn = _TO_UPRIGHT.get(orientation(tagged))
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
