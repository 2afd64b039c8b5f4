"""The files that users download from a study."""

import io
import re
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ood_engine.monitoring.handoff import write_originals
from ood_engine.storage import tables
from ood_engine.workspace.results.analysis import Analysis

if TYPE_CHECKING:
    from ood_engine.detector import Detector


def plain_name(name: str) -> str:
    """Return `name` in a form that is safe as a file name and in a shell line."""
    return re.sub(r"[^\w.-]+", "_", name)[-100:].lstrip(".-") or "file"


def detector_file(detector: "Detector") -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        detector.save(file := Path(folder) / "detector")
        return file.read_bytes()


def csv(table: pd.DataFrame) -> bytes:
    return tables.for_spreadsheets(table)


def parquet(table: pd.DataFrame) -> bytes:
    return table.to_parquet(index=False)


def images_zip(analysis: Analysis, rows: np.ndarray) -> bytes:
    """Return a zip of the original files, numbered in order, that lists any which are gone."""
    items, digits = analysis.items(rows), len(str(len(rows)))
    names = [
        f"{position:0{digits}}_{plain_name(PurePosixPath(item.name).name)}"
        for position, item in enumerate(items, start=1)
    ]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        write_originals(archive, items, names, analysis.fit.white)
    return packed.getvalue()
