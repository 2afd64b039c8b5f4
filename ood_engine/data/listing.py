"""Reads a table that lists image files: which column names the files, and which their classes."""

import itertools
import re
from dataclasses import dataclass, field

import pandas as pd

from ood_engine.common import text
from ood_engine.data import labels, limits, names, tables
from ood_engine.data.selection import Selection
from ood_engine.errors import UserError

_PATH_NAMES = (
    *("path", "filepath", "file_path", "image_path", "img_path", "file", "filename"),
    *("file_name", "image", "img", "image_name"),
)
_ID_NAMES = ("image_id", "id")  # Kaggle's lists: file names without their endings
_ENDING = "|".join(map(re.escape, names.IMAGE_SUFFIXES))
# A line of a list with spaces between its cells. The file's own name may hold spaces too.
_SPACED = rf"(?i)^(.+?(?:{_ENDING})(?=\s|$)|\S+)\s*(.*)$"
_SAMPLE = 50
_ONE_HOT_SHARE = 0.9  # of the rows must have exactly one 1; the others have no class


@dataclass
class Listing:
    """The rows of a list. Every field but `name` and `notes` has a value for each row."""

    name: str
    files: list[str]
    classes: labels.Labels
    splits: list[str]
    masks: list[str]
    columns: pd.DataFrame  # all that the list has, as text
    notes: list[str] = field(default_factory=list)


def read(name: str, data: bytes, selection: Selection) -> Listing:
    """Read the content of a list file called `name`."""
    naming = [selection.path_column] if selection.path_column else _PATH_NAMES
    table = tables.parse(name, data, naming, selection.encoding)
    has_header = not any(re.search(rf"(?i)({_ENDING})(\s|$)", cell) for cell in table.columns)
    if len(table.columns) == 1:
        table, has_header = _split_at_spaces(table, has_header, naming)
    elif not has_header:
        first = [None if re.fullmatch(r"column \d+", cell) else cell for cell in table.columns]
        table = _numbered(pd.DataFrame([first, *table.to_numpy()]))
    return of_table(name, table, selection, has_header)


def of_table(
    name: str, table: pd.DataFrame, selection: Selection, has_header: bool = True
) -> Listing:
    limits.refuse_many(name, len(table), "rows", limits.MAX_ROWS)
    table = tables.as_text(table)
    named = selection.path_column and tables.require_column(table, selection.path_column)
    files = named or _path_column(table)
    if files is None:
        raise UserError(
            f"{name} has no column of image files. Name its path column (--path-column); it has "
            f"{text.some(map(repr, table.columns), 8)}."
        )
    others = table.drop(columns=files)
    masks = next((c for c in others if _says_mask(c) and _names_images(others[c])), None)
    splits = next((column for column in others if _holds_splits(others[column])), None)
    others = others.drop(columns=[column for column in (masks, splits) if column])

    def cells(column: str | None) -> list[str]:
        return table[column].fillna("").tolist() if column else [""] * len(table)

    notes = []
    if selection.label_column:
        classes = labels.read_cells(
            name, table[tables.require_column(table, selection.label_column)]
        )
    elif column := _label_column(others, has_header):
        classes = labels.read_cells(name, table[column])
    elif one_hot := _one_hot(others):
        classes = one_hot
    else:
        classes = labels.Labels([None] * len(table), [])
        if recurring := [column for column in others if _recurs(others[column])]:
            notes.append(
                f"If one of {text.some(map(repr, recurring), 6)} in {name} holds the classes, "
                "name it as the label column (--label-column)."
            )
    return Listing(name, cells(files), classes, cells(splits), cells(masks), table, notes)


def _split_at_spaces(
    table: pd.DataFrame, has_header: bool, naming: list[str] | tuple[str, ...]
) -> tuple[pd.DataFrame, bool]:
    """Split the only column of `table`, whose header may be its first row."""
    first = str(table.columns[0])
    header = first.split()
    is_named = not set(first.casefold().split()).isdisjoint(
        name.casefold() for name in (*naming, *_ID_NAMES)
    )
    has_header = has_header and (is_named or _names_images(table[first], anywhere=True))
    lines = table[first] if has_header else pd.Series([first, *table[first]], dtype="string")
    if has_header and len(header) == 1:
        return table, True
    cells = lines.str.extract(_SPACED)
    rest = cells[1].str.split(expand=True)
    # Without a header, only numbers show that the rest is several cells and not a long name.
    is_several = len(header) > 2 if has_header else rest.stack().dropna().str.isdecimal().all()
    cells = pd.concat([cells[0], rest], axis="columns") if is_several else cells.replace("", None)
    cells = _numbered(cells.dropna(axis="columns", how="all"))
    is_headed = has_header and len(header) == cells.shape[1]
    return cells.set_axis(header, axis="columns") if is_headed else cells, has_header


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([f"column {n + 1}" for n in range(table.shape[1])], axis="columns")


def _path_column(table: pd.DataFrame) -> str | None:
    evident = sorted((column for column in table if _names_images(table[column])), key=_says_mask)
    if evident:
        return tables.find_column(table[evident], _PATH_NAMES) or evident[0]
    first = "column 1" if "column 1" in table and table.shape[1] <= 2 else None
    return tables.find_column(table, (*_PATH_NAMES, *_ID_NAMES)) or first


def _label_column(others: pd.DataFrame, has_header: bool) -> str | None:
    is_box = tables.find_column(others, ["x"]) is not None
    usual = [name for name in labels.NAMES if not (is_box and name == "y")]
    if named := tables.find_column(others, usual):
        return named
    alike = [c for c in others if {"label", "class", "category"} & set(names.words(c))]
    if len(alike) == 1 and not _names_images(others[alike[0]]):
        return alike[0]
    is_only = len(others.columns) == 1 and (_recurs(others.iloc[:, 0]) or not has_header)
    return others.columns[0] if is_only else None


def _one_hot(others: pd.DataFrame) -> labels.Labels | None:
    """Return the classes of a run of columns of 0 and 1, of which each row marks one."""
    cells = others.fillna("0").apply(lambda column: column.str.lower())
    ones, zeros = cells.isin(["1", "1.0", "true"]), cells.isin(["0", "0.0", "false"])
    binary = ones.loc[:, (ones | zeros).all()]
    count = binary.shape[1]
    # A flag of another meaning, such as is_valid, may stand at either end.
    trims = sorted(itertools.product(range(3), repeat=2), key=sum)
    runs = [binary.iloc[:, a : count - b] for a, b in trims if a + b < count - 1]
    best = max(runs, key=lambda run: (run.sum(axis="columns") == 1).mean(), default=None)
    if best is None or (is_one := best.sum(axis="columns") == 1).mean() < _ONE_HOT_SHARE:
        return None
    order = [names.composed(name) for name in best.columns]
    marked = zip(best.to_numpy().argmax(axis=1), is_one, strict=True)
    return labels.Labels([order[at] if one else None for at, one in marked], order)


def _names_images(cells: pd.Series, *, anywhere: bool = False) -> bool:
    ending = rf"(?i)(?:{_ENDING})" + (r"(?:\s|$)" if anywhere else "$")
    return bool(cells.dropna().head(_SAMPLE).str.contains(ending).any())


def _says_mask(column: str) -> bool:
    return not {"mask", "masks", "gt", "segmentation"}.isdisjoint(names.words(column))


def _holds_splits(cells: pd.Series) -> bool:
    values = cells.dropna().unique()
    is_class = str(cells.name).casefold() in labels.NAMES
    return 0 < len(values) < 10 and all(map(names.is_split, values)) and not is_class


def _recurs(cells: pd.Series) -> bool:
    return 0 < cells.nunique() <= cells.count() / 2
