"""The parts of a whole download, and the role that each most likely plays."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ood_engine.data import names
from ood_engine.data.items import ImageSet
from ood_engine.data.layout import Entry, Folder, class_depths

ROLES = ("reference", "known", "novel", "incoming", "masks", "ignore")
_GOOD = {"good", "ok", "normal", "nominal", "free"}  # as in defect_free
_MOST_PARTS = 60  # beyond this, folders below the classes are not told apart


class Place(NamedTuple):
    """Where an image lies, and what a list says of it."""

    folder: Folder = ()
    split: str = ""  # only if a list states it
    label: str | None = None
    is_listed: bool = False  # whether the label is a list's, and not a folder's
    mask_pattern: str = ""  # such as "*_mask.png", if the image is a mask

    def part(self, depth: int, *, with_subfolders: bool = True) -> str:
        """Return the name of the part that is made of the folder `depth` levels down."""
        path = self.folder[:depth]
        if self.mask_pattern:
            return "/".join([*path, self.mask_pattern])
        name = "/".join(path if with_subfolders else [*path, "."])
        listed = ", ".join(filter(None, [self.split, self.label if self.is_listed else ""]))
        return f"{name} [{listed}]".removeprefix(". ") if listed else name

    def is_in(self, parts: Collection[str]) -> bool:
        """Tell whether one of `parts` takes this image. A folder takes all the photos below it."""
        depths = range(0 if self.mask_pattern else 1, len(self.folder) + 1)
        places = (self, self._replace(split="", is_listed=False))
        own = [place.part(len(self.folder), with_subfolders=False) for place in places]
        return any(name in parts for name in own + [p.part(d) for p in places for d in depths])


class Part(NamedTuple):
    name: str  # as `Selection.parts` takes it
    role: str  # one of ROLES
    positions: list[int]  # of its images in the download


@dataclass
class Download:
    """All the images of one source, masks included, before any are chosen."""

    images: ImageSet
    places: list[Place]
    entries: list[Entry] = field(default_factory=list)  # of the images, in a folder or zip
    lists: dict[str, list[str]] = field(default_factory=dict)  # the columns of each, by name
    list_problem: str = ""  # why its lists, which should give the classes, cannot

    @cached_property
    def parts(self) -> list[Part]:
        """Its folders, divided further by what lists say, each with a proposed role."""
        name = _part_names(self.roles)
        found: dict[str, Part] = {}
        for position, place in enumerate(self.places):
            if name[place] not in found:
                found[name[place]] = Part(name[place], self.roles[place], [])
            found[name[place]].positions.append(position)
        return sorted(found.values(), key=lambda part: (ROLES.index(part.role), part.name))

    @cached_property
    def roles(self) -> dict[Place, str]:
        """The proposed role of each place."""
        places = dict.fromkeys(self.places)
        photos = [place for place in places if not place.mask_pattern]
        return dict.fromkeys(places, "masks") | _propose(photos, self.has_masks)

    @cached_property
    def has_masks(self) -> bool:
        return bool(self.images.masks) or any(place.mask_pattern for place in set(self.places))

    @cached_property
    def has_splits(self) -> bool:
        splits = _splits([place for place in self.roles if not place.mask_pattern])
        return len(set(splits.values()) - {""}) > 1


def _propose(places: list[Place], has_masks: bool) -> dict[Place, str]:
    splits = _splits(places)
    training = [place for place in places if splits[place] == "train"]
    if not training:
        training = [place for place in places if splits[place] != "novel"]
        splits |= dict.fromkeys(training, "train")
    # Beside `good`, other folders hold defects, unless a test split shows that they are classes.
    good = list(filter(_is_good, training))
    if good and (has_masks or len(training) == len(places)):
        training = good
    trained, classes = set(training), {place.label for place in training}
    kinds = set(map(_kind, training))
    depths = class_depths(place.folder for place in places)
    split_depth = min(depths[place.folder] for place in training) if training else 0

    def role(place: Place) -> str:
        split, label = splits[place], place.label
        if split == "novel":
            return "novel"
        if place in trained:
            return "ignore" if label is None and len(classes) > 1 else "reference"
        if not split:  # beside train/ and test/, or a class that has no such folders
            return "ignore" if depths[place.folder] < split_depth or not label else "reference"
        if label is None and not _is_good(place):
            return {"train": "ignore", "test": "incoming"}.get(split, "known")
        is_the_good_kind = _is_good(place) and len(classes) == 1
        return "known" if _kind(place) in kinds or is_the_good_kind else "novel"

    return {place: role(place) for place in places}


def _splits(places: list[Place]) -> dict[Place, str]:
    """Return the split that each place's list or folders state, or "" if none does."""
    depths = class_depths(place.folder for place in places)
    shared = len(names.shared_start([place.folder for place in places]))

    def split(place: Place) -> str:
        depth = depths[place.folder]
        above, below = place.folder[shared:depth], place.folder[depth + 1 :]
        stated = [place.split, *reversed(above), *filter(names.is_split, below)]
        return next(filter(None, map(names.split_in, stated)), "")

    return {place: split(place) for place in places}


def _kind(place: Place) -> tuple[str, bool]:
    return (place.label or "").lower(), _is_good(place)


def _is_good(place: Place) -> bool:
    for name in filter(None, [place.label, *place.folder[-1:]]):
        words = set(names.words(name))
        if words & _GOOD and not words & {"not", "no", "non"}:
            return True
    return False


def _part_names(places: Iterable[Place]) -> dict[Place, str]:
    places = list(places)
    folders = {place.folder for place in places}
    depths = class_depths(place.folder for place in places if not place.mask_pattern)
    cut = max(map(len, folders), default=0)
    while cut > 1 and len({folder[:cut] for folder in folders}) > _MOST_PARTS:
        cut -= 1

    def depth(place: Place) -> int:
        # A class keeps its own part, and so does each of its splits.
        is_split = [names.is_split(name) or name.lower() in _GOOD for name in place.folder]
        last = max((level for level, found in enumerate(is_split) if found), default=-2)
        return min(max(cut, depths.get(place.folder, 0) + 1, last + 2), len(place.folder))

    shown = {place: place.folder[: depth(place)] for place in places}
    parents = Counter(path[:end] for path in set(shown.values()) for end in range(len(path)))
    # A folder that has parts of its own below it stands only for the files directly in it.
    return {
        place: place.part(len(place.folder), with_subfolders=False)
        if not path or path in parents
        else place.part(len(path))
        for place, path in shown.items()
    }
