"""CSV and Parquet tables, as programs and spreadsheets save them."""

import csv
import io
import itertools
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from ood_engine.common import text
from ood_engine.errors import UserError, one_line

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write
_SAMPLE = 50_000  # characters from which the separator is told


def read_table(path: Path, naming: Collection[str] = ()) -> pd.DataFrame:
    """The table without its empty rows. A CSV's cells are trimmed text, or missing if blank.

    The header is the first row that holds one of `naming`, so whatever stands above it is passed
    over. Failing that, it is the first row as wide as most. The index counts the rows
    below the header that are not empty, from 0.
    """
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"Cannot read {path.name} as a table. Save it as CSV or Parquet.")
    if not path.is_file():
        raise UserError(f"There is no file at {path}.")
    if path.suffix.lower() == ".parquet":
        table = _parquet(path)
    else:
        table = _under_header(_cells(path), naming, path.name)
    if table.empty:
        raise UserError(f"{path.name} has no rows.")
    if repeated := table.columns[table.columns.duplicated()].tolist():
        raise UserError(f"{path.name} has several columns called {repeated[0]!r}. Rename one.")
    return table.reset_index(drop=True)


def find_column(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    """The column with the first of `names` that the table has, whatever its letter case."""
    columns = {name.casefold(): name for name in table.columns} | {n: n for n in table.columns}
    found = (columns.get(name, columns.get(name.strip().casefold())) for name in names)
    return next((name for name in found if name is not None), None)


def require_column(table: pd.DataFrame, name: str) -> str:
    found = find_column(table, [name])
    if found is None:
        listed = text.some(map(repr, table.columns), 12)
        raise UserError(f"The table has no column {name!r}. Its columns are {listed}.")
    return found


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow

    try:
        table = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path.name} as Parquet: {one_line(error)}") from error
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(level=named).rename(columns=str)


def _cells(path: Path) -> pd.DataFrame:
    import charset_normalizer
    import clevercsv

    decoded = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best()
    if decoded is None:
        raise UserError(f"{path.name} is not text in a usual encoding. Save it as CSV UTF-8.")
    content = str(decoded)
    dialect = clevercsv.Detector().detect(content[:_SAMPLE].replace("\0", ""), list(",;\t|"))
    separator = (dialect and dialect.delimiter) or ","
    lines = io.StringIO(content, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [[cell.strip() or None for cell in row] for row in reader]
    except csv.Error as error:
        raise UserError(
            f"Cannot read {path.name} as CSV: {error}, at line {reader.line_num:,}. Look for a "
            "stray quotation mark there or above."
        ) from error
    columns = itertools.zip_longest(*filter(any, rows))
    return pd.DataFrame(dict(enumerate(columns)), dtype="string")


def _under_header(cells: pd.DataFrame, naming: Collection[str], file: str) -> pd.DataFrame:
    if cells.empty:
        return cells
    top = cells.head(100)
    wanted = [name.strip().casefold() for name in naming]
    named = top.apply(lambda column: column.str.casefold()).isin(wanted).any(axis="columns")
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
