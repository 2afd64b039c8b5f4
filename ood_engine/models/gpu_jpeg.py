"""Plain JPEGs decoded and resized on a CUDA GPU, where decoding is otherwise the limit."""

import functools
import io
import struct
import threading
import warnings
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
from PIL import ExifTags, Image, JpegImagePlugin
from torch import Tensor

from ood_engine.data.decode import Raw
from ood_engine.models.preprocessing import Preprocessing

_START, _END = b"\xff\xd8\xff", b"\xff\xd9"
_BASELINE, _METADATA = 0xFFC0, 0xFFE1
# Tables, comments, and application segments short of Adobe's, which changes the colour space.
_HARMLESS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFEE)}
_LONGEST_SIDE = 2048
# nvJPEG takes batches in turn anyway, and full-size images fill the GPU's memory.
_ONE_AT_A_TIME = threading.Lock()


def suits(raw: Raw, preprocessing: Preprocessing) -> bool:
    """True for a whole, upright, baseline RGB JPEG that the main decoder reads at full size."""
    if not (isinstance(raw, bytes) and raw.startswith(_START) and raw.endswith(_END)):
        return False
    try:
        size = _plain_size(raw)
    except (OSError, SyntaxError, ValueError, struct.error):
        return False
    return (
        preprocessing.channels == 3
        and preprocessing.size <= min(size) < 2 * preprocessing.shorter_side
        and max(size) <= _LONGEST_SIDE
    )


def _plain_size(file: bytes) -> tuple[int, int]:
    """(0, 0) unless plain. Pillow parses a header in Python, which would starve the GPU of the
    interpreter, so it is asked only about metadata that could turn the image."""
    at, has_metadata = 2, False
    while True:
        marker, length, bits, height, width, channels = struct.unpack_from(">HHBHHB", file, at)
        if marker == _BASELINE:
            break
        if marker not in _HARMLESS:
            return 0, 0
        has_metadata |= marker == _METADATA
        at += 2 + length
    exif: Mapping[int, int] = (
        JpegImagePlugin.JpegImageFile(io.BytesIO(file)).getexif() if has_metadata else {}
    )
    is_plain = (bits, channels, exif.get(ExifTags.Base.Orientation, 1)) == (8, 3, 1)
    return (width, height) if is_plain else (0, 0)


def decode_batch(files: list[bytes], preprocessing: Preprocessing, device: torch.device) -> Tensor:
    """The pixels of `Preprocessing.pixels`, but for rounding. RuntimeError for a damaged file."""
    with _ONE_AT_A_TIME:
        return _decode_batch(files, preprocessing, device)


def _decode_batch(files: list[bytes], preprocessing: Preprocessing, device: torch.device) -> Tensor:
    from torchvision.io import decode_jpeg

    joined = torch.frombuffer(bytearray().join(files), dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):  # deprecated in favour of TorchCodec
        images = decode_jpeg(list(joined.split([len(file) for file in files])), device=device)
    by_shape = defaultdict(list)
    for position, image in enumerate(images):
        by_shape[image.shape].append(position)
    resized, order = [], []
    for (_, height, width), positions in by_shape.items():
        left, top, right, bottom = preprocessing.box(width, height)
        across = _resampling(width, left, right, preprocessing, device)
        down = _resampling(height, top, bottom, preprocessing, device)
        stacked = torch.stack([images[position] for position in positions]).half()
        resized.append(down.T @ (stacked @ across).clamp_(0, 255))
        order += positions
    return torch.cat(resized).round_().clamp_(0, 255).byte()[np.argsort(order)]


@functools.lru_cache(maxsize=1024)
def _resampling(
    length: int, start: float, stop: float, preprocessing: Preprocessing, device: torch.device
) -> Tensor:
    """Pillow's resize along one axis as a matrix, read off by resizing the identity."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    size, box = (preprocessing.size, length), (start, 0, stop, length)
    matrix = np.array(identity.resize(size, preprocessing.resample, box))
    return torch.from_numpy(matrix).to(device, torch.float16)
