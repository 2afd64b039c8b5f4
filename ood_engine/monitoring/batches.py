"""Incoming images in batches: by subfolder, by a list's column, or by their day."""

import contextlib
import datetime
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ood_engine.common import text
from ood_engine.data.image_table import LISTED, ImageTable
from ood_engine.data.names import words
from ood_engine.errors import UserError

AUTO, FOLDER, SET, DAY_TAKEN, FILE_TIME = "auto", "folder", "set", "day-taken", "file-time"
WAYS = {
    AUTO: "Automatic",
    FOLDER: "Subfolder",
    SET: "Set",
    DAY_TAKEN: "Day taken (EXIF, or else file time)",
    FILE_TIME: "Day of the file time",
}
# Words in a column's name. Times, such as those of exposure, give batches only if they hold days.
_BATCH_WORDS, _TIME_WORDS = {"batch", "date", "day"}, {"time", "timestamp", "datetime"}
_YEAR, _PART, _APART = r"((?:19|20)\d\d)", r"(\d\d?)", r"[-_./: ]"
_YEAR_FIRST = re.compile(
    rf"(?<!\d){_YEAR}(?:[-_./:]{_PART}[-_./:]{_PART}(?!\d)|(\d\d)(\d\d)(?=\d{{6}}|(?!\d)))"
)
_YEAR_LAST = re.compile(rf"(?<!\d){_PART}{_APART}{_PART}{_APART}{_YEAR}(?!\d)")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_MONTH = rf"({'|'.join(name[:3] for name in _MONTHS)})[a-z]*"
_DAY_MONTH = re.compile(rf"(?i)(?<!\d){_PART}[\W_]*{_MONTH}[\W_]*{_YEAR}")
_MONTH_DAY = re.compile(rf"(?i){_MONTH}[\W_]*{_PART}[\W_]+{_YEAR}")


@dataclass(frozen=True, eq=False)
class Batches:
    by: str  # one of WAYS, or a list's column
    names: list[str]  # in order; a day is written as 2027-03-03
    titles: list[str]  # as sentences name them, such as "3 March"
    of_row: np.ndarray  # the number of each image's batch, or -1 if it is not incoming
    is_sequence: bool  # whether the order is one of time, as that of days or numbers is


def ways_to_batch(images: ImageTable) -> dict[str, str]:
    """Return what `divide` takes for these images, each with its title."""
    return WAYS | {name: f"Column: {name}" for name in _columns(images) if name not in WAYS}


def divide(
    images: ImageTable, rows: np.ndarray, by: str, days_taken: Callable[[], pd.Series]
) -> Batches:
    """Put `rows` of `images` in batches. `days_taken` reads their days from EXIF, if need be."""
    table = images.rows.iloc[rows].reset_index(drop=True)
    if by == AUTO:
        by, keys = _choose(images, table, days_taken)
    elif by in (DAY_TAKEN, FILE_TIME):
        keys = _file_days(table) if by == FILE_TIME else days_taken().fillna(_file_days(table))
    elif by in (FOLDER, SET):
        keys = _folders(table) if by == FOLDER else _as_days(table.set)
    else:
        found = [name for name in _columns(images) if name.casefold() == by.casefold()]
        if not found:
            offered = text.some(ways_to_batch(images), 15)
            raise UserError(f"These images cannot be put in batches by {by!r}. Choose {offered}.")
        keys = _as_days(table[LISTED + found[0]])
    return _numbered(by, keys, rows, len(images.rows))


def days_in(names: Iterable[str]) -> dict[str, datetime.date]:
    """Return the day in each name that holds one.

    03/04/2027 is read in the order that makes a day of most names, and then the shortest span.
    """
    names = list(names)

    def read(is_day_first: bool) -> dict[str, datetime.date]:
        return {name: day for name in names if (day := _day_in(name, is_day_first))}

    def merit(days: dict[str, datetime.date]) -> tuple[int, datetime.timedelta]:
        spanned = list(days.values()) or [datetime.date.min]
        return len(days), min(spanned) - max(spanned)

    return max(read(True), read(False), key=merit)


def _day_in(name: str, is_day_first: bool) -> datetime.date | None:
    def month_number(word: str) -> int:
        return [month[:3] for month in _MONTHS].index(word.title()) + 1

    with contextlib.suppress(ValueError):  # digits that only look like a day
        if found := _YEAR_FIRST.search(name):
            return datetime.date(*(int(part) for part in found.groups() if part))
        if found := _YEAR_LAST.search(name):
            first, second, year = map(int, found.groups())
            return datetime.date(year, *((second, first) if is_day_first else (first, second)))
        if found := _DAY_MONTH.search(name):
            return datetime.date(int(found[3]), month_number(found[2]), int(found[1]))
        if found := _MONTH_DAY.search(name):
            return datetime.date(int(found[3]), month_number(found[1]), int(found[2]))
    return None


def _choose(
    images: ImageTable, table: pd.DataFrame, days_taken: Callable[[], pd.Series]
) -> tuple[str, pd.Series]:
    """Take the first way that gives several batches."""
    for name in _columns(images):
        if said := (_BATCH_WORDS | _TIME_WORDS).intersection(words(name)):
            keys = _as_days(table[LISTED + name])
            if keys.nunique() > 1 and (said & _BATCH_WORDS or _is_day(keys).any()):
                return name, keys
    # A subfolder's own name comes first. In 2027/03/04, though, the folders above are needed.
    whole = table.name.astype(object).str.replace("\\", "/").str.rpartition("/")[0]
    for way, folders in ((FOLDER, table[LISTED + FOLDER]), (FOLDER, whole), (SET, table.set)):
        days = _as_days(folders)
        if days.nunique() > 1 and _is_day(days).any():
            return way, days
    tops = table[LISTED + FOLDER].astype(object).map(_top_folder, na_action="ignore")
    # Folders of known classes are labels. As batches, each would be unlike the whole reference.
    spelled = text.respell(tops.dropna().unique(), images.classes).values()
    if tops.nunique() > 1 and not set(spelled) & set(images.classes):
        return FOLDER, _folders(table.assign(**{LISTED + FOLDER: tops}))
    if table.set.nunique() == 1:
        taken = days_taken()
        if taken.notna().mean() > 0.5:
            return DAY_TAKEN, taken.fillna(_file_days(table))
        if (days := _file_days(table)).nunique() > 1:
            return FILE_TIME, days
    return SET, _as_days(table.set)


def _top_folder(folder: str) -> str:
    return folder.partition("/")[0]


def _columns(images: ImageTable) -> list[str]:
    return [name.removeprefix(LISTED) for name in images.rows if str(name).startswith(LISTED)]


def _folders(table: pd.DataFrame) -> pd.Series:
    """Return each image's subfolder, after the name of its set if there are several."""
    folders, sets = table[LISTED + FOLDER].astype(object), table.set.astype(object)
    return (sets + "/" + folders if sets.nunique() > 1 else folders).fillna(sets)


def _as_days(cells: pd.Series) -> pd.Series:
    """Return the day in each cell if most hold one, and otherwise the cells."""
    cells = cells.astype(object)
    days = cells.map(days_in(cells.dropna().unique())).astype(object)
    return days if days.notna().sum() > cells.notna().sum() / 2 else cells


def _is_day(keys: pd.Series) -> pd.Series:
    return keys.map(lambda key: isinstance(key, datetime.date))


def _file_days(table: pd.DataFrame) -> pd.Series:
    days = {}
    for path in table.path.unique():
        with contextlib.suppress(OSError, ValueError):  # gone, or an image in memory
            days[path] = datetime.date.fromtimestamp(os.path.getmtime(path))
    return table.path.map(days).astype(object)


def _numbered(by: str, keys: pd.Series, rows: np.ndarray, row_count: int) -> Batches:
    found = keys.dropna().unique().tolist()
    if are_days := all(isinstance(key, datetime.date) for key in found):
        found.sort()
        has_years = len({day.year for day in found}) > 1
        titles = [f"{d.day} {_MONTHS[d.month - 1]}" + f" {d.year}" * has_years for d in found]
    else:
        found.sort(key=_as_people_sort)
        titles = list(found)
    names = [str(key) for key in found]
    numbers = pd.Index(found, dtype=object).get_indexer(keys)
    is_sequence = are_days or len({re.sub(r"\d+", "0", name) for name in names}) == 1
    if (numbers < 0).any():  # first, so that they hide no change that goes on until now
        unplaced = "no date" if are_days else "no batch"
        names, titles, numbers = [unplaced, *names], [unplaced, *titles], numbers + 1
    of_row = np.full(row_count, -1, np.int32)
    of_row[rows] = numbers
    return Batches(by, names, titles, of_row, is_sequence)


def _as_people_sort(name: str) -> list[str | int]:
    """Return a key that puts day 9 before day 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]
