"""A sample of a set of images that stays the same as the set grows."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import xxhash

from ood_engine.data.items import Item


def steady_sample(items: Sequence[Item], most: int) -> np.ndarray:
    """Return the positions of at most `most` items, chosen by name, so that adding a few images
    to a set changes its sample by no more than those."""
    names = (repr((item.label, PurePath(item.name).name)).encode() for item in items)
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, names), np.uint64)
    return np.sort(np.argsort(hashes, kind="stable")[:most])
