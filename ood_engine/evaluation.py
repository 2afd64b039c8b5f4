"""A detector measured on known and novel images."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import report_skipped
from ood_engine.data.sources import Source, require_images
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode
from ood_engine.stats import metrics

log = logging.getLogger(__name__)


def evaluate(
    detector: Detector, known: Source, novel: Mapping[str, Source], progress: Progress = silent
) -> dict[str, Any]:
    """Accuracy and false alarms on `known`, and how well each set in `novel` is detected."""
    listed = {name: require_images(source, name) for name, source in novel.items()}
    familiar, counts = _judged(detector, "the known set", known, progress)
    false_alarms = int(familiar.flagged.sum())
    result: dict[str, Any] = counts | {
        "model": detector.model.name,
        "method": detector.scorer.name,
        "accuracy": metrics.accuracy(familiar.prediction, familiar.label, detector.model.classes),
        "false_alarm_asked": detector.false_alarm,
        "false_alarm_rate": false_alarms / len(familiar),
        "false_alarm_interval": metrics.share_interval(false_alarms, len(familiar)),
        "novel": {},
    }
    for name, images in listed.items():
        table, counts = _judged(detector, name, images, progress)
        separation = dataclasses.asdict(metrics.separation(familiar.score, table.score))
        result["novel"][name] = (
            counts | separation | {"detection_rate": float(table.flagged.mean())}
        )
    return result


def unseen_images(
    detector: Detector, name: str, source: Source, progress: Progress = silent
) -> tuple[Encoded, dict[str, Any]]:
    """The readable images of `source` that `detector` was not made from, and a count of all."""
    images = require_images(source, name)
    encoded = encode(detector.model.encoder, images.items, progress, f"Reading {name}")
    report_skipped(images.skipped + encoded.failures)
    readable = encoded.readable()
    used = detector.made_from
    seen = np.array([digest in used for digest in readable.digests], dtype=bool)
    overlap = [readable.items[row].name for row in np.flatnonzero(seen)]
    if seen.all():
        why = "was used to fit the detector" if overlap else "is unreadable"
        raise UserError(f"Nothing to evaluate: every image of {name} {why}.")
    if overlap:
        log.warning(
            "Left out %s of %s, also in the reference, calibration or training images: %s",
            *(text.count(len(overlap), "image"), name, text.some(overlap)),
        )
    counts = {"images": int((~seen).sum()), "unreadable": len(encoded.failures), "overlap": overlap}
    return readable.take(np.flatnonzero(~seen)), counts


def _judged(
    detector: Detector, name: str, source: Source, progress: Progress
) -> tuple[pd.DataFrame, dict[str, Any]]:
    images, counts = unseen_images(detector, name, source, progress)
    return detector.judge(images).assign(label=[item.label for item in images.items]), counts
