"""A table that lists image files and their classes."""

import itertools
import os
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from ood_engine.common import text
from ood_engine.data import confine, labels, limits, tables
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.data.layout import IMAGE_SUFFIXES, SPLITS
from ood_engine.errors import UserError

SUFFIXES = (".csv", ".tsv")
GIVES_CLASSES = "gives the classes"  # why a list among the images is no image itself
_PATH_NAMES = (
    *("path", "filepath", "file_path", "image_path", "img_path", "file", "filename"),
    *("file_name", "image", "img", "image_name"),
)
_ID_NAMES = ("image_id", "id")  # Kaggle's lists: file names without their endings
_ENDINGS = ("", ".jpg", ".png", ".jpeg", ".tif")
_SAMPLE = 50


def scan(path: Path) -> ImageSet:
    confine.check_may_list_paths(path)
    names, (each, order) = _read(path)
    base, ending = _where(path, [name for name in names if name])
    images = ImageSet(class_order=order)
    for row, (name, label) in enumerate(zip(names, each, strict=True), start=1):
        file = _file(base, name, ending)
        if not name:
            images.skipped.append(Skipped(f"{path.name}, row {row}", "names no file"))
        elif confine.allows(file):
            images.items.append(Item(name, label, path=file))
        else:
            images.skipped.append(Skipped(name, confine.OUTSIDE))
    return images


def labelled_by(table: Item, content: bytes, images: ImageSet) -> ImageSet:
    """`images` with the classes of a list that lies among them; as they are if it gives none."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "list.csv")
        copy.write_bytes(content)
        names, (each, order) = _read(copy)
    # A name that the list has twice, in two folders, says nothing of either file.
    listed = set(zip(map(_bare, names), each, strict=True))
    counts = Counter(name for name, _ in listed)
    label_of = {name: label for name, label in listed if counts[name] == 1}
    items = [item._replace(label=label_of.get(_bare(item.name))) for item in images.items]
    if not any(item.label for item in items):
        return images
    skipped = [
        Skipped(name, GIVES_CLASSES if name == table.name else reason)
        for name, reason in images.skipped
    ]
    absent = counts.keys() - {_bare(item.name) for item in items}
    skipped += [Skipped(n, "listed, but not there") for n in names if n and _bare(n) in absent]
    return ImageSet(items, skipped, order)


def _read(path: Path) -> tuple[list[str], labels.Labels]:
    table = tables.read_table(path, _PATH_NAMES)
    limits.refuse_many(path.name, len(table), "rows", limits.MAX_ROWS)
    has_header = not any(name.lower().endswith(IMAGE_SUFFIXES) for name in table.columns)
    if not has_header:
        first = [None if re.fullmatch(r"column \d+", cell) else cell for cell in table.columns]
        table = pd.concat([pd.DataFrame([first], columns=table.columns), table])
    files = _path_column(table)
    if files is None:
        raise UserError(
            f"{path.name} has no column of image files. Call one `path`; its columns are "
            f"{text.some(map(repr, table.columns), 8)}."
        )
    names = table[files].astype("string").fillna("").tolist()
    classes = _label_column(table.drop(columns=files), has_header)
    if classes is None:
        return names, labels.Labels([None] * len(names), [])
    # pandas writes whole numbers as 1.0 in a column that has a blank.
    cells = table[classes].astype("string").str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return names, labels.read(path.name, cells)


def _path_column(table: pd.DataFrame) -> str | None:
    def names_images(column: str) -> bool:
        cells = table[column].dropna().head(_SAMPLE)
        return any(str(cell).lower().endswith(IMAGE_SUFFIXES) for cell in cells)

    evident = table[list(filter(names_images, table.columns))]
    if len(evident.columns):
        return tables.find_column(evident, _PATH_NAMES) or evident.columns[0]
    return tables.find_column(table, (*_PATH_NAMES, *_ID_NAMES))


def _label_column(others: pd.DataFrame, has_header: bool) -> str | None:
    if has_header and (named := tables.find_column(others, labels.NAMES)):
        return named
    if len(others.columns) != 1:
        return None
    # The only other column is the class if its values recur, and are not train and test.
    cells = others.iloc[:, 0].dropna().astype("string")
    recur = cells.nunique() <= len(cells) / 2 or not has_header
    return others.columns[0] if recur and not cells.str.lower().isin(SPLITS).all() else None


def _where(path: Path, names: Sequence[str]) -> tuple[str, str]:
    """The folder that relative paths start from, and any ending that the list leaves out."""
    sample = names[:: max(1, len(names) // _SAMPLE)]
    bases = [path.parent, path.with_suffix(""), path.parent / "images", confine.root() or Path()]

    def found(way: tuple[str, str]) -> int:
        files = (_file(way[0], name, way[1]) for name in sample)
        return sum(os.path.isfile(file) and confine.allows(file) for file in files)

    best = max(itertools.product(map(str, bases), _ENDINGS), key=found)
    if not found(best):
        place = confine.root()
        raise UserError(
            f"The files that {path.name} lists ({text.some(sample, 2)}) are not "
            f"{f'inside {place}' if place else 'there'}. Give whole paths, or keep the list "
            "beside its images, in one folder or zip."
        )
    return best


def _file(base: str, name: str, ending: str) -> str:
    plain = name.replace("\\", "/").replace("\0", "\ufffd")
    file = os.path.join(base, os.path.expanduser(plain) + ending)
    if plain.isascii():
        return file
    # macOS spells accented letters decomposed, in the list or in the files that it names.
    spelled = (unicodedata.normalize(form, plain) + ending for form in ("NFC", "NFD"))
    return next(filter(os.path.exists, [file, *(os.path.join(base, s) for s in spelled)]), file)


def _bare(name: str) -> str:
    file = PurePosixPath(unicodedata.normalize("NFC", name.replace("\\", "/")))
    return file.stem if file.suffix.lower() in IMAGE_SUFFIXES else file.name
