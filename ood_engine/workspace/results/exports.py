"""The files that users download from a study."""

import io
import re
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ood_engine.data import content
from ood_engine.errors import UserError
from ood_engine.storage import tables
from ood_engine.workspace.results.analysis import Analysis

if TYPE_CHECKING:
    from ood_engine.detector import Detector


def plain_name(name: str) -> str:
    """Safe as a file name, and in a shell line."""
    return re.sub(r"[^\w.-]+", "_", name)[-100:].lstrip(".-") or "file"


def detector_file(detector: "Detector") -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        detector.save(file := Path(folder) / "detector")
        return file.read_bytes()


def csv(table: pd.DataFrame) -> bytes:
    # Without the byte-order mark, Excel garbles names that are not ASCII.
    return b"\xef\xbb\xbf" + tables.to_csv(table)


def parquet(table: pd.DataFrame) -> bytes:
    return table.to_parquet(index=False)


def images_zip(analysis: Analysis, rows: np.ndarray) -> bytes:
    """The original files, numbered in the order of `rows`, with a list of any that are gone."""
    packed, left_out = io.BytesIO(), []
    with zipfile.ZipFile(packed, "w") as archive:
        for position, row in enumerate(rows.tolist(), start=1):
            item = analysis.item(row)
            plain = plain_name(PurePosixPath(item.name).name)
            name = f"{position:0{len(str(len(rows)))}}_{plain}"
            try:
                if isinstance(raw := content.load(item), bytes):
                    archive.writestr(name, raw)
                else:
                    picture = content.picture(item, white=analysis.fit.white)
                    with archive.open(f"{name}.png", "w") as entry:
                        picture.save(entry, "PNG")
            except UserError as error:
                left_out.append(f"{item.name}: {error}")
        if left_out:
            archive.writestr("left out.txt", "\n".join(left_out))
    return packed.getvalue()
