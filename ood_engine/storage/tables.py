"""Tables written for other programs, a chunk at a time."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pandas as pd

from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.storage.files import atomic


def to_csv(table: pd.DataFrame, *, header: bool = True) -> bytes:
    """Return a table as CSV in which no cell can be run as a spreadsheet formula."""
    safe = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind in "OU":
            cells = table.iloc[:, position].astype(object)
            safe.isetitem(position, cells.map(_as_text).to_numpy())
    safe.columns = pd.Index([_as_text(name) for name in table.columns])
    return safe.to_csv(index=False, header=header, lineterminator="\n").encode()


def for_spreadsheets(table: pd.DataFrame) -> bytes:
    """Return a CSV with a byte-order mark, without which Excel garbles names that are not ASCII."""
    return b"\xef\xbb\xbf" + to_csv(table)


def _as_text(cell: object) -> object:
    # The csv module leaves a carriage return unquoted, where a spreadsheet starts a new row.
    return text.spreadsheet(cell).replace("\r", "\n") if isinstance(cell, str) else cell


def write_csv(chunks: Iterable[pd.DataFrame], stream: IO[bytes]) -> None:
    for position, chunk in enumerate(chunks):
        stream.write(to_csv(chunk, header=position == 0))
        stream.flush()


def write_parquet(chunks: Iterable[pd.DataFrame], stream: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first = next(tables, pa.table({}))
    with pq.ParquetWriter(stream, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))


WRITERS = {".csv": write_csv, ".parquet": write_parquet}


def write_table(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write the chunks as one CSV or Parquet file, as the name's ending says."""
    writer = WRITERS.get(path.suffix.lower())
    if writer is None:
        raise UserError(f"Cannot write {path.name}: the name must end in .csv or .parquet.")
    with atomic(path) as scratch, scratch.open("wb") as stream:
        writer(chunks, stream)
