"""Tells masks from photos, and finds the photo that each mask belongs to.

A name alone proves nothing, since `mask/` may hold photos of people who wear one. So files are
masks if they are named or placed as masks are, and a sample of them consists of flat regions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ood_engine.data import content, names
from ood_engine.data.decode import decode, deep_samples
from ood_engine.data.items import Item
from ood_engine.data.layout import Entry
from ood_engine.errors import UserError

_WORDS = (
    *("mask", "masks", "gt", "truth", "groundtruth", "label", "labels", "seg"),
    *("segmentation", "segmentations", "annotation", "annotations", "trimap", "trimaps"),
)
_WORD = f"(?:ground_?truth|{'|'.join(_WORDS)})"
# As in 007_mask, 007-GT, 007_mask_2 and mask_007.
_TAG = re.compile(rf"(?:^|(?<=\d)|[ _.-]){_WORD}(?:$|(?<=[ _.-]mask)_\d$)|^{_WORD}[ _.-]?(?![a-z])")
_SAMPLE = 5
_FLAT_COLOURS, _FLAT_SHARE = 16, 0.97  # so few grey values cover so much of a mask


def read(mask: Item) -> np.ndarray:
    """Return a mask as an array of booleans, height x width, that is True where it marks."""
    raw = content.load(mask)
    samples = deep_samples(raw)
    values = (np.asarray(decode(raw)) if samples is None else samples[..., :3]).max(axis=2)
    # Black and white may have soft edges or JPEG's ripples; small numbers stand for classes.
    return values > (127 if values.max() > 250 and samples is None else 0)


def find(images: Sequence[Entry]) -> dict[int, str]:
    """Return the positions of the masks among `images`, each with a pattern like "*_mask.png"."""
    stems = [names.stem(entry.parts[-1]).lower() for entry in images]
    twins = Counter((entry.parts[:-1], stem) for entry, stem in zip(images, stems, strict=True))
    folders = {folder for folder, _ in twins}
    shared = len(names.shared_start(folders))  # a wrapper says nothing of what differs within
    mask_folder = {folder: tuple(filter(_names_masks, folder[shared:])) for folder in folders}
    alike = defaultdict(list)
    for position, (entry, stem) in enumerate(zip(images, stems, strict=True)):
        folder, ending = entry.parts[:-1], entry.parts[-1][len(stem) :].lower()
        tag = _TAG.search(stem)
        has_twin = twins[folder, stem] > 1 and ending not in (".jpg", ".jpeg")
        if tag or has_twin or mask_folder[folder]:
            pattern = "*" if not tag else f"*{tag[0]}" if tag.end() == len(stem) else f"{tag[0]}*"
            alike[mask_folder[folder], pattern + ending, has_twin].append(position)
    found: dict[int, str] = {}
    for (_, pattern, _), positions in alike.items():
        sample = positions[:: max(1, len(positions) // _SAMPLE)][:_SAMPLE]
        if sum(_is_flat(images[position].item) for position in sample) > len(sample) / 2:
            found |= dict.fromkeys(positions, pattern)
    return found if len(found) < len(images) else {}


def pair(photos: Sequence[Entry], masks: Sequence[Entry]) -> dict[str, Item]:
    """Return the masks by the key of their photo.

    A mask belongs to the photo of its name that shares most folder names with it, such as
    `ground_truth/cut/007_mask.png` to `test/cut/007.png`. If two share as many, it has none.
    """
    by_name, by_folder, beside = defaultdict(list), defaultdict(list), {}
    for photo in photos if masks else ():
        name = names.stem(photo.parts[-1]).lower()
        by_name[name].append(photo)
        by_folder[photo.parts[:-1]].append(photo)
        beside[photo.parts[:-1], name] = photo
    paired: dict[str, Item] = {}
    for mask in masks:
        folder, whole = mask.parts[:-1], names.stem(mask.parts[-1]).lower()
        name = whole if whole in by_name else _TAG.sub("", whole)
        if (folder, name) in beside:
            candidates = [beside[folder, name]]
        else:  # a folder for each photo may hold a mask that is called nothing else
            candidates = by_name.get(name, []) if name else by_folder.get(folder, [])
        shared = [len(set(folder) & set(photo.parts[:-1])) for photo in candidates]
        if shared and shared.count(max(shared)) == 1:
            paired.setdefault(candidates[shared.index(max(shared))].item.key, mask.item)
    return paired


def _names_masks(folder: str) -> bool:
    words = set(names.words(folder))
    # Intel's scenes lie in seg_train and seg_test.
    return not (words - {"seg"} if names.split_in(folder) else words).isdisjoint(_WORDS)


def _is_flat(item: Item) -> bool:
    try:
        raw = content.load(item)
        samples = deep_samples(raw)
        values = np.asarray(decode(raw).convert("L")) if samples is None else samples
    except UserError:
        return False
    step = max(1, len(values) // 256)
    counts = np.sort(np.unique(values[::step, ::step], return_counts=True)[1])
    return bool(counts[-_FLAT_COLOURS:].sum() >= _FLAT_SHARE * counts.sum())
