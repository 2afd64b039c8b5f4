"""Labels that come back, from a table or from Label Studio, matched to their images."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ood_engine.common import text
from ood_engine.data import limits, tables
from ood_engine.data.image_table import ImageTable
from ood_engine.data.labels import read_cells
from ood_engine.data.names import composed
from ood_engine.data.roles import JUDGED_ROLES
from ood_engine.errors import UserError
from ood_engine.monitoring import label_studio
from ood_engine.monitoring.handoff import FINE, NOVEL, relative_names

_LABELS = ("label", "choice", "class", "mark")
_FILES = ("file", "path", "filename", "file_name", "name", "image")
_BLANKS = {"na", "n/a", "#n/a", "nan", "null", "?"}  # what programs and people write for no label
_EMBEDDED_PICTURE = re.compile(rb"data:image/\w+;base64,[\w+/=]+")


@dataclass(frozen=True, eq=False)
class ReturnedLabels:
    rows: dict[str, np.ndarray]  # by label: NOVEL, FINE, a known class, or any other name
    unmatched: list[str]  # files that are not among the images, or fit several
    disputed: list[str]  # files with labels that differ


def read_labels(name: str, data: bytes, images: ImageTable, classes: list[str]) -> ReturnedLabels:
    """Read the file `name`. Labels are spelled as in `classes` if they differ only in form."""
    table = _table(name, data)
    blanks = _BLANKS - {known.casefold() for known in classes}
    said = table.mask(table.apply(lambda cells: cells.str.casefold()).isin(blanks))
    files = tables.find_column(table, _FILES)
    labels = tables.find_column(said.dropna(axis="columns", how="all"), _LABELS)
    if files is None and "digest" not in table:
        raise UserError(f"{name} needs a column `file` that names the images.")
    if labels is None:
        raise UserError(f"{name} holds no labels. Fill in a column `label`, and upload it again.")
    table = table.assign(**{labels: read_cells(name, said[labels]).each}).dropna(subset=labels)
    spelled = text.respell(table[labels].unique(), classes)
    marks = text.respell(spelled.values(), [NOVEL, FINE])
    finder = _Finder(images)
    given: dict[int, set[str]] = defaultdict(set)
    unmatched = []
    for entry in table.astype(object).where(table.notna(), "").to_dict("records"):
        file, label = str(entry.get(files, "")), spelled[entry[labels]]
        row = finder.row_of(entry.get("digest", ""), file)
        if row is None:
            unmatched.append(file or entry.get("digest", ""))
        else:
            given[row].add(label if label in classes else marks[label])
    if not given:
        raise UserError(f"No file of {name} is among the study's images: {text.some(unmatched)}.")
    rows = defaultdict(list)
    for row, its_labels in given.items():
        rows[min(its_labels) if len(its_labels) == 1 else None].append(row)
    disputed = images.rows.name.iloc[rows.pop(None, [])].tolist()
    agreed = {str(label): np.array(found) for label, found in rows.items()}
    return ReturnedLabels(dict(sorted(agreed.items())), unmatched, disputed)


def _table(name: str, data: bytes) -> pd.DataFrame:
    if not name.lower().endswith(".json"):
        if name.lower().endswith((".csv", ".tsv")):  # such cells are too long for a CSV reader
            data = _EMBEDDED_PICTURE.sub(b"", data)
        return tables.as_text(tables.parse(name, data, [*_LABELS, "file", "digest"]))
    with limits.reading(f"Cannot read {name} as an export of Label Studio"):
        tasks = json.loads(data)
        flat = map(label_studio.flatten, tasks if isinstance(tasks, list) else [tasks])
        return tables.as_text(pd.DataFrame(list(flat), dtype=object))


class _Finder:
    """Finds a judged image by its content, or else by its name or the end of its path."""

    def __init__(self, images: ImageTable) -> None:
        rows = np.flatnonzero(images.in_role(*JUDGED_ROLES)).tolist()
        digests = images.rows.digest.iloc[rows].tolist()
        # Copies are one image, for which the first of them stands.
        self._by_digest = dict(zip(reversed(digests), reversed(rows), strict=True))
        self._by_file: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for names in (images.rows.name.iloc[rows], "images/" + relative_names(images).iloc[rows]):
            for path, digest in zip(map(_plain, names), digests, strict=True):
                self._by_file[path.rpartition("/")[2]].append((path, self._by_digest[digest]))

    def row_of(self, digest: str, file: str) -> int | None:
        if digest in self._by_digest:
            return self._by_digest[digest]
        if re.fullmatch(r"[0-9a-f]{32}", digest):  # whatever has that name now is another image
            return None
        path = _plain(file)
        namesakes = self._by_file.get(path.rpartition("/")[2], [])
        found = {row for other, row in namesakes if other.endswith(path) or path.endswith(other)}
        return found.pop() if len(found) == 1 else None


def _plain(path: str) -> str:
    return "/" + composed(path).replace("\\", "/").removeprefix("./").lstrip("/")
