"""A folder or zip as a whole: its photos and masks, and what its folders and lists say of them."""

from pathlib import PurePath
from typing import cast

from ood_engine.data import content, listing, masks, matching, names, tables
from ood_engine.data.items import ImageSet, Skipped, columns_of
from ood_engine.data.layout import Entry, Files, class_labels
from ood_engine.data.parts import Download, Place
from ood_engine.data.selection import Selection
from ood_engine.errors import UserError

# Why a file that was read is among the skipped.
GIVES_CLASSES, LISTS_IMAGES = "gives the classes", "lists the images"
_MOST_LISTS = 32
# The columns of the tables that `score`, `audit` and the app write, which may lie among the images.
_OWN_TABLES = ({"path", "score", "error"}, {"path", "score", "p_value"})


def understand(files: Files, selection: Selection) -> Download:
    patterns = masks.find(files.images)
    photos = [entry for at, entry in enumerate(files.images) if at not in patterns]
    labels = class_labels([entry.parts[:-1] for entry in photos])
    download = Download(
        ImageSet(skipped=list(files.skipped)),
        [Place(entry.parts[:-1], "", label) for entry, label in zip(photos, labels, strict=True)],
        photos,
    )
    _apply_lists(download, files, selection, has_class_folders=len(set(labels) - {None}) > 1)
    download.entries += [files.images[at] for at in patterns]
    download.places += [
        Place(files.images[at].parts[:-1], mask_pattern=pattern) for at, pattern in patterns.items()
    ]
    pairs = zip(download.entries, download.places, strict=True)
    download.images.items = [entry.item._replace(label=place.label) for entry, place in pairs]
    return download


def _apply_lists(
    download: Download, files: Files, selection: Selection, *, has_class_folders: bool
) -> None:
    """Take columns and splits from the lists in a tree, and classes unless folders give them."""
    is_asked = bool(selection.label_column or selection.list_file)
    wants_classes = is_asked or not has_class_folders
    said: dict[int, tuple[str | None, str]] = {}  # by image: its class, and the list that says so
    problems = []
    for entry in _possible_lists(files, selection.list_file):
        name = "/".join(entry.parts)
        try:
            listed = listing.read(name, cast(bytes, content.load(entry.item)), selection)
        except UserError as error:  # any other table stays a skipped file
            problems += [str(error)] if is_asked or selection.path_column else []
            continue
        if any(own <= set(listed.columns) for own in _OWN_TABLES):
            continue
        try:
            rows = matching.match(
                entry.parts, listed.files, download.entries, selection.image_folder
            )
        except UserError as error:
            download.lists[name] = list(listed.columns)
            if wants_classes and any(listed.classes.each):
                download.list_problem = str(error)
            continue
        found = {row: at for row, at in enumerate(rows) if at is not None}
        if not found:
            continue
        download.lists[name] = list(listed.columns)
        gives_classes = wants_classes and any(listed.classes.each)
        _take_columns(download, entry, listed, found, gives_classes)
        download.images.notes += listed.notes if wants_classes else []
        for row, at in found.items() if gives_classes else ():
            label = listed.classes.each[row]
            before, source = said.setdefault(at, (label, name))
            if before != label and source == name:  # such as the boxes of several objects
                said[at] = None, name
            elif before != label and label:
                download.list_problem = (
                    f"{source} and {name} give {download.entries[at].item.name} different "
                    "classes. Name the list that is meant (--list-file)."
                )
    if problems and not download.lists:
        raise UserError(problems[0])
    for at, place in enumerate(download.places) if said else ():
        download.places[at] = place._replace(label=said.get(at, [None])[0], is_listed=True)


def _take_columns(
    download: Download,
    entry: Entry,
    listed: listing.Listing,
    found: dict[int, int],
    gives_classes: bool,
) -> None:
    """Keep what a list says of the images at `found`, which has their positions by row."""
    items = [download.entries[at].item for at in found.values()]
    taken = ImageSet(columns=columns_of(items, listed.columns.iloc[list(found)]))
    if gives_classes:
        taken.class_order = listed.classes.order
        absent = (name for row, name in enumerate(listed.files) if name and row not in found)
        taken.skipped = [Skipped(name, "listed, but not there") for name in absent]
    use = GIVES_CLASSES if gives_classes else LISTS_IMAGES
    download.images.skipped = [
        Skipped(name, use if name == entry.item.name else reason)
        for name, reason in download.images.skipped
    ]
    download.images = ImageSet.join([download.images, taken])
    own = PurePath(entry.parts[-1]).stem
    for row, at in found.items():
        split = listed.splits[row] or (own if names.split_in(own) else "")
        if split and not download.places[at].split:
            download.places[at] = download.places[at]._replace(split=split)


def _possible_lists(files: Files, named: str) -> list[Entry]:
    found = [e for e in files.collections if e.parts[-1].lower().endswith(tables.SUFFIXES)]
    if named:
        found = [entry for entry in found if named in (entry.parts[-1], "/".join(entry.parts))]
        if not found:
            raise UserError(f"There is no list called {named} among the images.")
        return found
    stems = {names.stem(entry.parts[-1]) for entry in files.images} if found else set()
    # A text file for each image holds its boxes or caption, and a sample submission dummy labels.
    found = [
        entry
        for entry in found
        if PurePath(entry.parts[-1]).stem not in stems
        and "submission" not in names.words(entry.parts[-1])
    ]
    return sorted(found, key=lambda entry: len(entry.parts))[:_MOST_LISTS]
