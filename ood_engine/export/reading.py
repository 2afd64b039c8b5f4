"""Judging files with an exported detector, which needs none of the code of its network."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ood_engine.common.progress import Progress, silent
from ood_engine.data import content, memory
from ood_engine.data.decode import decode
from ood_engine.data.items import Item, report_skipped
from ood_engine.data.sources import Source, open_images
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.models.graphs.session import Session
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.models.reading import read_ahead
from ood_engine.storage.files import locate

_OUTPUTS = ["prediction", "score", "p_value", "flagged"]
_AT_ONCE = 16


def open_detector(name: str) -> "Detector | ExportedDetector":
    """Load a detector's own file or, if the name ends in .onnx, its export."""
    path = locate(name)
    return ExportedDetector(path) if path.suffix.lower() == ".onnx" else Detector.load(path)


class ExportedDetector:
    """An ONNX file from `Detector.export`, with the `score` and `score_stream` of a detector."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UserError(f"There is no detector file at {path}.")
        self._session = Session(path.read_bytes(), path.name)
        stated = self._session.metadata
        try:
            self.model_name, self.method = stated["model"], stated["method"]
            self.false_alarm = float(stated["false_alarm"])
            self._classes = json.loads(stated["classes"])
            self._preprocessing = Preprocessing(**json.loads(stated["preprocessing"]))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path.name} was not exported by OOD Lens.") from error

    def score(self, images: Source, *, cached: bool = False) -> pd.DataFrame:
        """Return the table of `Detector.score`. Nothing is ever cached."""
        return pd.concat(self.score_stream(images), ignore_index=True)

    def score_stream(
        self, images: Source, *, progress: Progress = silent
    ) -> Iterator[pd.DataFrame]:
        listed, done = open_images(images), 0
        report_skipped(listed.skipped)
        for rows in read_ahead(self._rows, listed.items, _AT_ONCE) if listed else [[]]:
            progress("Scoring", done := done + len(rows), len(listed))
            yield pd.DataFrame(rows, columns=list(Detector.COLUMNS)).astype(Detector.COLUMNS)

    def _rows(self, items: Sequence[Item]) -> list[dict[str, Any]]:
        return [{"path": item.name} | self._verdict(item) for item in items]

    def _verdict(self, item: Item) -> dict[str, Any]:
        try:
            raw = content.load(item)
            with memory.PIXELS.hold(memory.decoded_bytes(raw)):
                picture = decode(raw, self._preprocessing.shorter_side, self._preprocessing.white)
                found = self._session.run(np.asarray(picture), _OUTPUTS)
        except UserError as error:
            return {"error": str(error)}
        row = {name: value.item() for name, value in zip(_OUTPUTS, found, strict=True)}
        has_classes = len(self._classes) > 1
        return row | {"prediction": self._classes[row["prediction"]] if has_classes else None}
