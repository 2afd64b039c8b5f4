"""Finds the image that each row of a list means, where several folders have files of its name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath

from ood_engine.common import text
from ood_engine.data import names
from ood_engine.data.layout import Entry
from ood_engine.errors import UserError


def choose_folders(list_file: PurePath, found: Sequence[Collection[PurePath]]) -> list[PurePath]:
    """Return the folders that a list's paths start from, the likeliest first.

    `found` has, for each row, the folders from which its path leads to a file. Of folders that
    compete for a row, one wins for the whole list, so that a file missing from `train/` never
    hands its label to a namesake in `test/`.
    """
    hits = Counter(folder for folders in found for folder in folders)
    most = max(hits.values(), default=0)

    def rank(folder: PurePath) -> tuple[bool, ...] | tuple[int, ...]:
        return (
            hits[folder] >= most / 2,
            folder == list_file.parent,
            list_file.stem in folder.parts[-2:],
            _split_of(folder.parts[-2:]) == names.split_in(list_file.stem) != "",
            hits[folder],
            folder == list_file.parent / "images",
        )

    rivals = sorted({f for folders in found if len(folders) > 1 for f in folders}, key=rank)
    if len(rivals) > 1 and rank(rivals[-1]) == rank(rivals[-2]):
        tied = sorted(str(folder) for folder in rivals if rank(folder) == rank(rivals[-1]))
        raise UserError(
            f"{list_file.name} fits the files of {text.some(tied)} alike. Name the image folder "
            "that it means (--image-folder)."
        )
    return sorted(hits.keys() - set(rivals[:-1]), key=rank, reverse=True)


def contradicts(stated: Iterable[str], folder: Sequence[str]) -> bool:
    """Tell whether a list or row that speaks of training is held against a test folder."""
    # Validation images are often drawn from the training folder, or from the test folder.
    return {_split_of(stated), _split_of(folder)} == {"train", "test"}


def match(
    list_parts: Sequence[str], rows: Sequence[str], images: Sequence[Entry], within: str = ""
) -> list[int | None]:
    """Return for each row of a list inside a tree the position of its image, if it is there.

    Rows may start with folders that the tree lacks, as when they were written on another machine.
    """
    list_file = PurePath(*list_parts)
    paths = [[p for p in row.replace("\\", "/").split("/") if p.strip(".")] for row in rows]
    index = _Index(images, PurePath(within).parts)
    for dropped in range(max(map(len, paths), default=0)):
        found = [index.find(path, min(dropped, len(path) - 1), list_file) for path in paths]
        if any(found):
            usable = set(choose_folders(list_file, found))
            return [next((at for f, at in row.items() if f in usable), None) for row in found]
    return [None] * len(rows)


class _Index:
    """The images of a tree, by the last few parts of their paths."""

    def __init__(self, images: Sequence[Entry], within: tuple[str, ...]) -> None:
        self.images, self.within = images, within
        self.by_length: dict[int, dict[str, list[int]]] = {}
        self.folders: dict[tuple[str, ...], PurePath] = {}

    def find(self, path: list[str], dropped: int, list_file: PurePath) -> dict[PurePath, int]:
        """Return the positions of the images that `path` may mean, by the folder it starts from."""
        if not path:
            return {}
        end, found = path[dropped:], {}
        stated = [list_file.stem, *path[:dropped][-1:]]
        for position in self._ending_alike(len(end)).get(_key(end), ()):
            parts = self.images[position].parts
            start = parts[: -len(end)]
            if not self.within and contradicts(stated, start[-2:]):
                continue
            folder = self.folders.get(start) or self.folders.setdefault(start, PurePath(*start))
            if folder not in found or parts[-1] == end[-1]:  # the very name beats another ending
                found[folder] = position
        return found

    def _ending_alike(self, length: int) -> dict[str, list[int]]:
        if length not in self.by_length:
            self.by_length[length] = defaultdict(list)
            for position, entry in enumerate(self.images):
                if entry.parts[: len(self.within)] == self.within:
                    self.by_length[length][_key(entry.parts[-length:])].append(position)
        return self.by_length[length]


def _key(parts: Sequence[str]) -> str:
    """Return a path without its ending or letter case, both of which lists may get wrong."""
    return names.composed(names.stem("/".join(parts))).casefold()


def _split_of(parts: Iterable[str]) -> str:
    return next(filter(None, map(names.split_in, reversed(list(parts)))), "")
