"""A study's own copies of the images that a user picked, which outlive their originals."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ood_engine.data import content
from ood_engine.data.items import ImageSet, Item
from ood_engine.errors import UserError
from ood_engine.storage.files import atomic, read_json, save_arrays, write_json

_LIST = "items.json"


def keep(folder: Path, images: Iterable[tuple[Item, str | None]]) -> None:
    """Copy images into a new `folder`, byte for byte, so that their cached features still apply.

    Each item comes with its digest, and it is an error if it no longer has that content. Without
    a digest, an item that cannot be read is listed where it is, in case its file comes back.
    """
    listed: list[Item] = []
    contents = []
    arrays: dict[tuple[Any, ...], list[np.ndarray]] = defaultdict(list)
    names: dict[tuple[Any, ...], str] = {}
    for item, digest in images:
        try:
            raw = content.load(item)
        except UserError as error:
            if digest:
                raise UserError(f"Cannot keep a copy of {item.name}: {error}.") from error
            listed.append(item)
            continue
        # Rows of features are identified as 32-bit numbers, however they are stored.
        same = np.asarray(raw, np.float32) if item.kind == "features" else raw
        contents.append(content.digest(same))
        if digest and contents[-1] != digest:
            raise UserError(f"{item.name} has changed since it was judged. Reload the page.")
        if isinstance(raw, bytes):
            with atomic(folder / str(len(listed)), durable=False) as scratch:
                scratch.write_bytes(raw)
            listed.append(Item(item.name, item.label, "file", str(len(listed))))
        else:
            array = np.asarray(raw)
            layout = (item.kind, array.shape, array.dtype)
            name = names.setdefault(layout, f"{len(listed)}.npz")
            listed.append(Item(item.name, item.label, item.kind, name, str(len(arrays[layout]))))
            arrays[layout].append(array)
    for layout, rows in arrays.items():
        name = "features" if layout[0] == "features" else "images"
        save_arrays(folder / names[layout], **{name: np.stack(rows)})
    write_json(folder / _LIST, {"items": [item[:5] for item in listed], "digests": contents})


def open_kept(folder: Path) -> ImageSet:
    items = (Item(*fields) for fields in read_json(folder / _LIST)["items"])
    return ImageSet([item._replace(path=str(folder / item.path)) for item in items])


def digests(folder: Path) -> list[str]:
    return read_json(folder / _LIST)["digests"]
