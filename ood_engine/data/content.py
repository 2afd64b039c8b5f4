"""The content of an item, and the digest that identifies it."""

import base64
import contextlib
import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import xxhash
from PIL import Image

from ood_engine.data import archive, arrays, deep, folder, limits, parquet
from ood_engine.data.decode import Raw, decode, deep_samples, orientation
from ood_engine.data.deep import Levels
from ood_engine.data.items import Item
from ood_engine.errors import UserError, one_line

_DEPTH_SAMPLE = 100


def _refuse(path: str, reason: str) -> Raw:
    raise UserError(reason)


# By item kind: (path, member) -> content.
READERS: dict[str, Callable[[str, str], Raw]] = {
    "file": folder.read,
    "zip": archive.read,
    "array": arrays.read,
    "features": arrays.read,
    "parquet": parquet.read,
    "unreadable": _refuse,
}


def load(item: Item) -> Raw:
    if item.data is not None:
        return item.data() if callable(item.data) else item.data
    try:
        return READERS[item.kind](item.path, item.member)
    except MemoryError as error:
        raise UserError(limits.OUT_OF_MEMORY) from error
    except OSError as error:
        raise UserError(error.strerror or one_line(error)) from error
    except ValueError as error:  # such as a listed name that no file can have
        raise UserError(one_line(error)) from error


def picture(item: Item, at_least: int | None = None, white: Levels | None = None) -> Image.Image:
    if item.kind == "features":
        raise UserError("precomputed features come without pictures")
    return decode(load(item), at_least, white)


def as_file(image: Image.Image, kind: str = "JPEG") -> bytes:
    image.save(file := io.BytesIO(), kind, quality=88)
    return file.getvalue()


def data_url(image: Image.Image, kind: str = "JPEG") -> str:
    """Return an address that holds the picture itself."""
    return f"data:image/{kind.lower()};base64,{base64.b64encode(as_file(image, kind)).decode()}"


def white_level(items: Sequence[Item]) -> Levels | None:
    """Learn levels from the images deeper than 8 bits in a sample of `items`, if it has any."""

    def samples() -> Iterator[np.ndarray]:
        for item in items[:: max(1, len(items) // _DEPTH_SAMPLE)]:
            if item.name.lower().endswith((".jpg", ".jpeg")):
                continue
            with contextlib.suppress(Exception):  # reported when it is decoded
                if (found := deep_samples(load(item))) is not None:
                    yield found

    return deep.learn_levels(samples())


def digest(raw: Raw) -> str:
    if isinstance(raw, bytes):
        return xxhash.xxh3_128_hexdigest(raw)
    if isinstance(raw, np.ndarray):
        layout: tuple[object, ...] = (raw.shape, raw.dtype.str)
    else:
        with limits.reading("damaged image"):
            raw.load()
        layout = (
            raw.size,
            raw.mode,
            raw.getpalette(None),
            raw.info.get("transparency"),
            orientation(raw),
        )
    return xxhash.xxh3_128_hexdigest(repr(layout).encode() + raw.tobytes())
