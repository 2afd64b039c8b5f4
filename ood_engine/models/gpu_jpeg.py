"""Plain JPEGs decoded and resized on a CUDA GPU, where decoding is otherwise the limit."""

import functools
import io
import threading
import warnings
from collections import defaultdict

import numpy as np
import torch
from PIL import ExifTags, Image, JpegImagePlugin
from torch import Tensor

from ood_engine.data.decode import Raw
from ood_engine.models.preprocessing import Preprocessing

_START, _END = b"\xff\xd8\xff", b"\xff\xd9"
_LONGEST_SIDE = 2048
# nvJPEG takes batches in turn anyway, and full-size images fill the GPU's memory.
_ONE_AT_A_TIME = threading.Lock()


def suits(raw: Raw, preprocessing: Preprocessing) -> bool:
    """True for a whole, upright, baseline RGB JPEG that the main decoder reads at full size."""
    if not (isinstance(raw, bytes) and raw.startswith(_START) and raw.endswith(_END)):
        return False
    try:
        header = JpegImagePlugin.JpegImageFile(io.BytesIO(raw))
        upright = "exif" not in header.info and "xmp" not in header.info
        upright = upright or header.getexif().get(ExifTags.Base.Orientation, 1) == 1
    except (OSError, SyntaxError, ValueError):
        return False
    return (
        upright
        and header.mode == "RGB"
        and preprocessing.channels == 3
        and not header.info.keys() & {"progressive", "adobe"}
        and preprocessing.size <= min(header.size) < 2 * preprocessing.shorter_side
        and max(header.size) <= _LONGEST_SIDE
    )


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
