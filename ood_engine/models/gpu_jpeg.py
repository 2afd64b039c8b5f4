"""Plain JPEGs for a CUDA GPU, which Pillow's threads cannot keep busy.

nvJPEG decodes them, and they are resized on the GPU as Pillow would. Which decoder a file gets
depends on that file alone, so its verdict does not depend on its batch.
"""

import functools
import io
import struct
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping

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
_AT_ONCE = 32  # files, which are held at full size
_ONE_AT_A_TIME = threading.Lock()  # nvJPEG takes batches in turn anyway


def decode_plain(
    raws: Mapping[str, Raw], preprocessing: Preprocessing, device: torch.device
) -> Iterator[tuple[list[str], Tensor]]:
    """Yield the keys of the plain JPEGs among `raws` and their pixels, a few at a time.

    Damaged files are left out, for the main decoder to say what is wrong with them.
    """
    by_size = defaultdict(list)
    for key, raw in raws.items():
        if isinstance(raw, bytes) and (size := suitable_size(raw, preprocessing)):
            by_size[size].append((key, raw))
    waiting = [
        dict(files[start : start + _AT_ONCE])
        for files in by_size.values()
        for start in range(0, len(files), _AT_ONCE)
    ]
    while waiting:
        part = waiting.pop()
        try:
            pixels = decode_batch(list(part.values()), preprocessing, device)
        except ImportError:  # TorchCodec has no CUDA build for Windows on PyPI, so it is optional
            return
        except RuntimeError:  # one bad file fails them all
            waiting += [{key: file} for key, file in part.items() if len(part) > 1]
        else:
            yield list(part), pixels


def suitable_size(file: bytes, preprocessing: Preprocessing) -> tuple[int, int] | None:
    """Return the size of a JPEG that nvJPEG may decode, or else None.

    It must be whole, upright, baseline and RGB, and the main decoder must read it at full size.
    """
    if not (file.startswith(_START) and file.endswith(_END) and preprocessing.channels == 3):
        return None
    try:
        size = _plain_size(file)
    except (OSError, SyntaxError, ValueError, struct.error):
        return None
    is_modest = preprocessing.size <= min(size) < 2 * preprocessing.shorter_side
    is_padded = preprocessing.resize == "pad"
    return size if is_modest and max(size) <= _LONGEST_SIDE and not is_padded else None


def _plain_size(file: bytes) -> tuple[int, int]:
    """Return the width and height of a plain JPEG, or (0, 0) for any other.

    Pillow parses headers in Python, which is too slow to feed a GPU, so it is asked only about
    metadata that could turn the image.
    """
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
    """Return `Preprocessing.pixels` of files of one size, or raise a RuntimeError."""
    from torchcodec.decoders import decode_jpeg

    with _ONE_AT_A_TIME:
        images = torch.stack(list(decode_jpeg(files, device=device)))
    height, width = images.shape[2:]
    left, top, right, bottom = preprocessing.box(width, height)
    _, rows, columns = preprocessing.input_shape
    across = _resampling(width, left, right, columns, preprocessing.resample, device)
    down = _resampling(height, top, bottom, rows, preprocessing.resample, device)
    return _rounded(down.T @ _rounded(images.float() @ across)).byte()


def _rounded(pixels: Tensor) -> Tensor:
    """Round to whole grey levels in place, as Pillow does after resizing each axis."""
    return pixels.add_(0.5).floor_().clamp_(0, 255)


@functools.lru_cache(maxsize=1024)
def _resampling(
    length: int,
    start: float,
    stop: float,
    wanted: int,
    resample: Image.Resampling,
    device: torch.device,
) -> Tensor:
    """Pillow's resize along one axis as a matrix, read off by resizing the identity."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    size, box = (wanted, length), (start, 0, stop, length)
    matrix = np.array(identity.resize(size, resample, box))
    return torch.from_numpy(matrix).to(device)
