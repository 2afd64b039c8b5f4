"""Class names from the label columns of arrays and tables."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ood_engine.data.names import as_text, composed
from ood_engine.errors import UserError

NAMES = (
    *("label", "labels", "class", "class_name", "classname", "category", "fine_label"),
    *("target", "targets", "y"),
)
_MOST_NUMBERED = 100_000


class Labels(NamedTuple):
    each: list[str | None]
    order: list[str]  # the classes by number, if they are numbered


def read(file: str, values: Any, classes: Sequence[str] = ()) -> Labels:
    """Return the class of each of `values`.

    Numbers are positions in `classes`, if those are given, and -1 is then no label. Nor is a blank.
    """
    codes, distinct = pd.factorize(values)
    names: list[str | None] = [_as_text(value) or None for value in distinct.tolist()]
    numbers = [int(name) for name in names if name and _is_whole_number(name)]
    order = list(classes)
    if numbers and len(numbers) == len(names):
        if not classes:
            is_index = min(numbers) >= 0 and max(numbers) < _MOST_NUMBERED
            order = list(map(str, range(max(numbers) + 1))) if is_index else []
        elif min(numbers) >= -1 and max(numbers) < len(classes):
            names = [[*classes, None][number] for number in numbers]
        elif not set(names) <= set(classes):
            raise UserError(f"{file} has labels outside its {len(classes)} classes.")
    # Rows share their class's string, which matters for a million of them.
    return Labels(np.array([*names, None], dtype=object)[codes].tolist(), order)


def read_cells(file: str, cells: pd.Series) -> Labels:
    """Read a column of text. Beside a blank, pandas has written whole numbers as 1.0."""
    return read(file, cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True))


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each class that differs from a larger one only in letter case to that one.

    Single letters stay apart, since "A" and "a" are two classes in a data set of characters.
    """
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: -counts[name]):
        usual.setdefault(name.lower(), name)
    return {n: usual[n.lower()] for n in counts if len(n) > 1 and usual[n.lower()] != n}


def as_texts(values: np.ndarray) -> list[str]:
    return [_as_text(value) for value in values.ravel().tolist()]


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        value = as_text(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return composed(str(value))


def _is_whole_number(name: str) -> bool:
    return name.removeprefix("-").isdecimal() and len(name) < 10 and str(int(name)) == name
