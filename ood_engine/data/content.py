"""The content of an item, and the digest that identifies it."""

from collections.abc import Callable

import numpy as np
import xxhash
from PIL import ExifTags, Image

from ood_engine.data import archive, arrays, folder
from ood_engine.data.decode import Raw, decode
from ood_engine.data.items import Item
from ood_engine.errors import UserError, one_line

# By item kind: (path, member) -> content.
READERS: dict[str, Callable[[str, str], Raw]] = {
    "file": folder.read,
    "zip": archive.read,
    "array": arrays.read,
    "features": arrays.read,
}


def load(item: Item) -> Raw:
    if item.data is not None:
        return item.data
    try:
        return READERS[item.kind](item.path, item.member)
    except OSError as error:
        raise UserError(error.strerror or one_line(error)) from error


def picture(item: Item, at_least: int | None = None, white: float | None = None) -> Image.Image:
    if item.kind == "features":
        raise UserError("precomputed features come without pictures")
    return decode(load(item), at_least, white)


def digest(raw: Raw) -> str:
    if isinstance(raw, bytes):
        return xxhash.xxh3_128_hexdigest(raw)
    if isinstance(raw, np.ndarray):
        layout: tuple[object, ...] = (raw.shape, raw.dtype.str)
    else:
        try:
            raw.load()
        except (OSError, ValueError) as error:
            raise UserError(f"damaged image: {one_line(error)}") from error
        orientation = raw.getexif().get(ExifTags.Base.Orientation)
        layout = (
            raw.size,
            raw.mode,
            raw.getpalette(None),
            raw.info.get("transparency"),
            orientation,
        )
    return xxhash.xxh3_128_hexdigest(repr(layout).encode() + raw.tobytes())
