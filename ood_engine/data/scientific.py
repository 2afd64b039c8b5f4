"""Reads the files that Pillow cannot, or would misread: deep PNG, deep or multi-band TIFF, DICOM.

Samples come as height x width x channels: grey or RGB, then alpha if there is any. Only those of
type uint8 are ready to be shown.
"""

import io
import logging
import struct
import warnings
from typing import Any, NamedTuple

import numpy as np

from ood_engine.data import limits
from ood_engine.errors import UserError

PNG = b"\x89PNG\r\n\x1a\n"
HEADER_BYTES = 132
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF
_DICOM = b"DICM"  # after a preamble of 128 bytes
_ORIENTATION, _GDAL_NODATA = 274, 42113  # TIFF tags

# They remark on every oddity of a file. Whatever matters is raised as well.
for _library in ("tifffile", "imagecodecs", "pydicom"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module="pydicom")


class Samples(NamedTuple):
    values: np.ndarray
    orientation: int = 1  # as in EXIF


def recognises(header: bytes) -> bool:
    """Tell a TIFF or DICOM file from its first `HEADER_BYTES`."""
    return header.startswith(_TIFF) or header[128:132] == _DICOM


def read(data: bytes) -> Samples | None:
    """Return the full samples of a file, or None if Pillow reads it as well."""
    if data[128:132] == _DICOM:  # first, since its preamble may be a TIFF header
        return _read_dicom(data)
    if data.startswith(_TIFF):
        return _read_tiff(data)
    if data.startswith(PNG) and len(data) > 24 and data[24] > 8:
        import imagecodecs

        limits.refuse_many_pixels(*struct.unpack(">II", data[16:24]))
        return Samples(np.atleast_3d(imagecodecs.png_decode(data)))
    return None


def _read_tiff(data: bytes) -> Samples | None:
    import tifffile
    from tifffile import PHOTOMETRIC

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        is_plain = page.dtype is None or page.dtype.kind == "b" or page.dtype == np.uint8
        if is_plain and not page.extrasamples and page.photometric != PHOTOMETRIC.MINISBLACK:
            return None
        if is_plain and page.samplesperpixel == 1:
            return None
        limits.refuse_many_pixels(page.imagewidth, page.imagelength * page.imagedepth)
        is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED
        if page.samplesperpixel > 4 + is_cmyk:
            raise UserError(f"{page.samplesperpixel} bands; save one or three of them")
        # Unsqueezed, the axes are: separate bands, depth, height, width, interleaved bands.
        stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        values = stored[0] if len(stored) == 1 else np.moveaxis(stored[..., 0], 0, 2)
        nodata, orientation = page.tags.valueof(_GDAL_NODATA), page.tags.valueof(_ORIENTATION, 1)
    if is_cmyk:
        values = _from_cmyk(values)
    elif page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        values = (page.colormap.T >> 8).astype(np.uint8)[values[..., 0]]
    elif not (page.extrasamples and page.extrasamples[-1] and _is_alpha(values[..., -1])):
        # Two bands, such as radar's polarisations, both stay in view.
        values = values[..., [0, 1, 0]] if values.shape[2] == 2 else values[..., :3]
    if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
        values = ~values
    if nodata is not None and float(nodata) and values.dtype.itemsize > 1:
        values = np.where(values == float(nodata), np.float32("nan"), values)
    return Samples(values, int(orientation))


def _is_alpha(band: np.ndarray) -> bool:
    """Tell alpha from an infrared band, which GDAL and tifffile also mark as alpha by default."""
    return bool(((band == 0) | (band == band.max())).mean() > 0.5)


def _from_cmyk(inks: np.ndarray) -> np.ndarray:
    full = np.float32(np.iinfo(inks.dtype).max if inks.dtype.kind in "iu" else 1)
    paper = 255 * (1 - inks[..., 3] / full)
    channels = [(paper * (1 - inks[..., ink] / full)).round().astype(np.uint8) for ink in range(3)]
    return np.dstack(channels)


def _read_dicom(data: bytes) -> Samples:
    import pydicom

    # pydicom's message also names the decoder to install for a rare compression.
    with limits.reading("unreadable DICOM file"):
        dataset = pydicom.dcmread(io.BytesIO(data))
        if "Rows" not in dataset:
            raise UserError("a DICOM file without an image")
        limits.refuse_many_pixels(dataset.Columns, dataset.Rows)
        return Samples(np.atleast_3d(_first_frame(dataset)))


def _first_frame(dataset: Any) -> np.ndarray:
    """Return colours, or grey values in the scanner's own unit, such as Hounsfield's."""
    from pydicom import pixels

    values = pixels.pixel_array(dataset, index=0)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return pixels.apply_color_lut(values, dataset)
    is_negative = dataset.PhotometricInterpretation == "MONOCHROME1"
    if (dataset.get("RescaleSlope") or 1, dataset.get("RescaleIntercept") or 0) != (1, 0):
        values = pixels.apply_modality_lut(values, dataset).astype(np.float32)
    if is_negative:
        return 2**dataset.BitsStored - 1 - values if values.dtype.kind == "u" else -values
    return values
