"""Bounds the memory that reading and decoding take, however many threads do them.

A thread holds `FILES` for the bytes that it reads and then, within that, `PIXELS` for the image
that it decodes. The order is always this one, so threads cannot wait for each other in a circle.
"""

import io
import os

import numpy as np
from PIL import Image

from ood_engine.common.budget import MemoryBudget
from ood_engine.data import archive, parquet
from ood_engine.data.decode import Raw, open_header
from ood_engine.data.items import Item

FILES = MemoryBudget(256 * 10**6)
PIXELS = MemoryBudget(512 * 10**6)

_BYTES_PER_PIXEL = 8  # Pillow stores four, and turning or converting the image makes a copy
_TYPICAL_COMPRESSION = 8
_MEMBER_SIZES = {"zip": archive.size, "parquet": parquet.size}
_JPEG = b"\xff\xd8"


def file_bytes(item: Item) -> int:
    """Return about how much memory `content.load(item)` takes, without reading the item."""
    try:
        if item.kind in _MEMBER_SIZES:
            return _MEMBER_SIZES[item.kind](item.path, item.member)
        return os.stat(item.path).st_size if item.kind == "file" else 0  # the rest is in memory
    except Exception:  # whatever is wrong with the item is reported when it is read
        return 0


def decoded_bytes(raw: Raw) -> int:
    """Return about how much memory decoding `raw` takes."""
    if isinstance(raw, np.ndarray):
        return raw.nbytes
    if isinstance(raw, Image.Image):
        return raw.width * raw.height * _BYTES_PER_PIXEL
    # A JPEG is decoded at a reduced size, so its header is not worth parsing twice.
    if not raw.startswith(_JPEG):
        try:
            return decoded_bytes(open_header(io.BytesIO(raw)))
        except Exception:  # damaged, or of a format that another library reads
            pass
    return len(raw) * _TYPICAL_COMPRESSION
