"""A list as a source of its own: finds the files that its rows name."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from ood_engine.common import text
from ood_engine.data import archive, confine, listing, matching, names
from ood_engine.data.items import ImageSet, Item, Skipped, columns_of
from ood_engine.data.parts import Download, Place
from ood_engine.data.selection import Selection
from ood_engine.errors import UserError

_ENDINGS = ("", ".jpg", ".png", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".JPG", ".JPEG")
_SAMPLE = 50
_MOST_FOLDERS = 200  # beside a list, in which its files are looked for

Way = tuple[str, str]  # a folder that relative paths start from, and an ending that they lack


def scan(path: Path, selection: Selection) -> Download:
    confine.check_may_list_paths(path)
    return locate(listing.read(path.name, path.read_bytes(), selection), path, selection)


def locate(listed: listing.Listing, path: Path, selection: Selection) -> Download:
    """Return the images of a list that lies at `path`. A missing file keeps its row."""
    ways = _ways(path, [name for name in listed.files if name], selection.image_folder)
    images = ImageSet(class_order=listed.classes.order, notes=listed.notes)
    rows = []
    for row, (name, label) in enumerate(zip(listed.files, listed.classes.each, strict=True)):
        if not name:
            images.skipped.append(Skipped(f"{listed.name}, row {row + 1}", "names no file"))
        elif not confine.allows(file := _file(name, ways)):
            images.skipped.append(Skipped(name, confine.OUTSIDE))
        else:
            images.items.append(item := _item(name, label, file))
            rows.append(row)
            if mask := listed.masks[row]:
                images.masks[item.key] = _item(mask, None, _file(mask, ways))
    images.columns = columns_of(images.items, listed.columns.iloc[rows])
    places = [Place((), listed.splits[row], listed.classes.each[row], True) for row in rows]
    return Download(images, places, lists={listed.name: list(listed.columns)})


def _ways(path: Path, files: Sequence[str], image_folder: str) -> list[Way]:
    """Return the ways in which a sample of the rows lead to files, the likeliest first."""
    sample = files[:: max(1, len(files) // _SAMPLE)]
    endings = _ENDINGS if any(names.stem(name) == name for name in sample) else ("",)
    found: list[dict[PurePath, str]] = [{} for _ in sample]  # for each row, endings by folder
    folders = [path.parent / os.path.expanduser(image_folder)] if image_folder else _near(path)
    seen = set()
    for folder in folders:
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        for name, options in zip(sample, found, strict=True):
            if options and os.path.isabs(os.path.expanduser(name)):
                continue
            for ending in (e for e in endings if _exists(_file(name, [(str(folder), e)]))):
                options.setdefault(folder, ending)
        if all(path.parent in options for options in found):
            break
    usable = matching.choose_folders(path, found)
    if not usable:
        place = confine.root()
        raise UserError(
            f"The files that {path.name} lists ({text.some(sample, 2)}) are not "
            f"{f'inside {place}' if place else 'there'}. Name their image folder "
            "(--image-folder), or keep the list beside them, in one folder or zip."
        )
    ways = ((str(f), options[f]) for f in usable for options in found if f in options)
    return list(dict.fromkeys(ways))


def _near(path: Path) -> Iterator[Path]:
    """Yield the folders in which people keep the images of the list at `path`."""

    def is_for_images(folder: Path) -> bool:
        return names.is_wrapper(folder.stem) or names.is_split(folder.stem)

    def inside(folder: Path) -> list[Path]:
        try:
            with os.scandir(folder) as children:
                found = [Path(c) for c in children if c.is_dir() or c.name.lower().endswith(".zip")]
        except OSError:
            return []
        found = [f for f in found if f.suffix.lower() != ".zip" or is_for_images(f)]
        found.sort(key=lambda f: (not is_for_images(f) and f.name != path.stem, f))
        return [f for f in found[:_MOST_FOLDERS] if not names.is_system(f.name)]

    yield path.parent
    beside = inside(path.parent)
    # As in images/train, train/train and train.zip/train.
    below = [f for top in filter(is_for_images, beside) for f in (*inside(top), top / top.stem)]
    above = path.absolute().parent.parent
    for folder in (*beside, *filter(is_for_images, below), *filter(is_for_images, inside(above))):
        if not matching.contradicts([path.stem], folder.parts[-2:]):
            yield folder
    yield from (above, confine.root() or Path())


def _file(name: str, ways: Sequence[Way]) -> str:
    """Return the first path that exists, or else the likeliest."""
    plain = os.path.expanduser(name.replace("\\", "/").replace("\0", "\ufffd"))
    # macOS spells accented letters decomposed, in the list or in the files that it names.
    spellings = dict.fromkeys([plain, names.composed(plain), unicodedata.normalize("NFD", plain)])
    files = [os.path.join(folder, s + ending) for folder, ending in ways for s in spellings]
    return files[0] if len(files) == 1 else next(filter(_exists, files), files[0])


def _exists(file: str) -> bool:
    return (os.path.isfile(file) or bool(archive.item_at(file))) and confine.allows(file)


def _item(name: str, label: str | None, file: str) -> Item:
    zipped = archive.item_at(file)
    return zipped._replace(name=name, label=label) if zipped else Item(name, label, path=file)
