"""CSV, Excel, JSON Lines and Parquet tables, as programs and spreadsheets save them."""

import contextlib
import csv
import io
import itertools
import json
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from ood_engine.common import text
from ood_engine.data import limits
from ood_engine.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".parquet")
_ENCODINGS = ["utf_16", "cp1252"]  # what spreadsheets write, besides UTF-8
_SAMPLE = 50_000  # characters from which the separator is told


def read_table(path: Path, naming: Collection[str] = ()) -> pd.DataFrame:
    """Return a table without its empty rows. Except in Parquet, cells are trimmed text or missing.

    The header is the first row that holds one of `naming`, so whatever stands above it is passed
    over. Failing that, it is the first row as wide as most. The index counts the rows
    below the header that are not empty, from 0.
    """
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"Cannot read {path.name} as a table. Save it as CSV, .xlsx or Parquet.")
    if not path.is_file():
        raise UserError(f"There is no file at {path}.")
    return parse(path.name, path.read_bytes(), naming)


def parse(name: str, data: bytes, naming: Collection[str] = (), encoding: str = "") -> pd.DataFrame:
    """Do as `read_table`, with the content of a file called `name`."""
    suffix = Path(name).suffix.lower()
    if suffix == ".parquet":
        table = _parquet(name, data)
    elif suffix == ".jsonl":
        with limits.reading(f"Cannot read {name} as JSON Lines"):
            lines = io.StringIO(data.decode("utf-8-sig"))
            table = as_text(pd.DataFrame(map(json.loads, filter(str.strip, lines)), dtype=object))
    elif suffix == ".xlsx":
        table = _under_header(_sheet(name, data, naming), naming, name)
    else:
        table = _under_header(_cells(name, _decoded(name, data, encoding)), naming, name)
    if table.empty:
        raise UserError(f"{name} has no rows.")
    if repeated := table.columns[table.columns.duplicated()].tolist():
        raise UserError(f"{name} has several columns called {repeated[0]!r}. Rename one.")
    return table.reset_index(drop=True)


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with text for its names and for every cell that is not missing."""
    return table.rename(columns=str).astype("string").reset_index(drop=True)


def find_column(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    """Return the column with the first of `names` that the table has, whatever its letter case."""
    columns = {name.casefold(): name for name in table.columns} | {n: n for n in table.columns}
    found = (columns.get(name, columns.get(name.strip().casefold())) for name in names)
    return next((name for name in found if name is not None), None)


def require_column(table: pd.DataFrame, name: str) -> str:
    found = find_column(table, [name])
    if found is None:
        listed = text.some(map(repr, table.columns), 12)
        raise UserError(f"The table has no column {name!r}. Its columns are {listed}.")
    return found


def _parquet(name: str, data: bytes) -> pd.DataFrame:
    with limits.reading(f"Cannot read {name} as Parquet"):
        table = pd.read_parquet(io.BytesIO(data))
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(level=named).rename(columns=str)


def _sheet(name: str, data: bytes, naming: Collection[str]) -> pd.DataFrame:
    """Return the cells of the first sheet that holds one of `naming`, or else of the longest."""
    with limits.reading(f"Cannot read {name} as an Excel workbook"):
        size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.refuse_large(name, size, limits.MAX_FILE_BYTES)
        sheets = pd.read_excel(
            io.BytesIO(data), None, header=None, dtype=str, na_filter=False, engine="calamine"
        )
    cells = [_frame(sheet.to_numpy().tolist()) for sheet in sheets.values()]
    named = (sheet for sheet in cells if len(sheet) and _holds(sheet.head(100), naming).any())
    return next(named, max(cells, key=len, default=pd.DataFrame()))


def _decoded(name: str, data: bytes, encoding: str) -> str:
    import charset_normalizer

    # Valid UTF-8 is never anything else, though a detector may find other readings likelier.
    if data[:100].count(0) < len(data[:100]) / 5:  # ASCII in UTF-16 would pass for it
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    allowed = [encoding] if encoding else _ENCODINGS
    decoded = charset_normalizer.from_bytes(data, cp_isolation=allowed, threshold=1).best()
    if decoded is None:
        raise UserError(f"{name} is not text in a usual encoding. Save it as CSV UTF-8.")
    return str(decoded)


def _cells(name: str, content: str) -> pd.DataFrame:
    import clevercsv

    dialect = clevercsv.Detector().detect(content[:_SAMPLE].replace("\0", ""), list(",;\t|"))
    separator = (dialect and dialect.delimiter) or ","
    lines = io.StringIO(content, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return _frame(list(map(text.from_spreadsheet, row)) for row in reader)
    except csv.Error as error:
        raise UserError(
            f"Cannot read {name} as CSV: {error}, at line {reader.line_num:,}. Look for a "
            "stray quotation mark there or above."
        ) from error


def _frame(rows: Iterable[list[str]]) -> pd.DataFrame:
    trimmed = ([str(cell).rstrip("\0").strip() or None for cell in row] for row in rows)
    columns = itertools.zip_longest(*filter(any, trimmed))
    return pd.DataFrame(dict(enumerate(columns)), dtype="string")


def _holds(rows: pd.DataFrame, names: Collection[str]) -> pd.Series:
    wanted = [name.strip().casefold() for name in names]
    return rows.apply(lambda column: column.str.casefold()).isin(wanted).any(axis="columns")


def _under_header(cells: pd.DataFrame, naming: Collection[str], file: str) -> pd.DataFrame:
    if cells.empty:
        return cells
    top = cells.head(100)
    named = _holds(top, naming)
    widths = top.bfill(axis="columns").notna().sum(axis="columns")
    at = int((named if named.any() else widths >= widths.median()).argmax())
    header, rows = cells.iloc[at], cells.iloc[at + 1 :]
    beyond = rows.loc[:, header.bfill().isna()].notna().any(axis="columns")
    if beyond.any():
        first = text.some(rows[beyond].iloc[0].dropna())
        raise UserError(
            f"In {file}, the row that starts with {first} has more cells than the header "
            f"({text.some(header.dropna())}). Name every column, and quote cells that hold a comma."
        )
    names = [f"column {n}" if pd.isna(name) else name for n, name in enumerate(header, start=1)]
    return rows.set_axis(names, axis="columns").loc[:, (header.notna() | rows.notna().any()).array]
