"""ood-lens score"""

import argparse
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ood_engine.cli import heat_maps, inputs, shared
from ood_engine.common import text
from ood_engine.data.items import ImageSet, report_skipped
from ood_engine.data.sources import require_images
from ood_engine.errors import UserError
from ood_engine.export.reading import ExportedDetector, open_detector

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", help="a detector, or its export FILE.onnx")
    parser.add_argument(
        "inputs", type=inputs.images, nargs="+", metavar="INPUT", help="images, folders, zips, ..."
    )
    shared.add_table_output(parser)
    parser.add_argument(
        "--heat-maps",
        type=heat_maps.folder,
        metavar="DIR",
        help="write each flagged image there, with its flaws outlined",
    )
    parser.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="score on a Ray cluster, by default a new one on this machine; "
        "its nodes must see the images at the same paths",
    )


def run(args: argparse.Namespace) -> None:
    # Of several inputs, one that is missing or damaged gets a row with its error.
    given = args.inputs if len(args.inputs) > 1 else args.inputs[0]
    images = require_images(given, text.some(args.inputs))
    detector = open_detector(args.detector)
    if isinstance(detector, ExportedDetector):
        _score_exported(detector, images, args)
        return
    overlays = args.heat_maps and heat_maps.Writer(detector, args.heat_maps)
    scores: list[np.ndarray] = []

    def noting_scores(chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        items = iter(images.items)
        for chunk in chunks:
            for flagged, item in zip(chunk.flagged.fillna(False), items, strict=False):
                if flagged and overlays:
                    overlays.write(item)
            scores.append(chunk.score.dropna().to_numpy())
            yield chunk

    with shared.progress_bar() as progress:
        if args.ray:
            from ood_engine.serving.ray_cluster import score_on_ray

            report_skipped(images.skipped)
            chunks = score_on_ray(Path(args.detector), images.items, args.ray, progress)
        else:
            chunks = detector.score_stream(images, progress=progress)
        shared.emit(noting_scores(chunks), args.out)
    judged = np.concatenate(scores)
    _report_unread(len(images), len(judged), args.inputs)
    log.info(detector.calibration.batch_summary(judged, detector.false_alarm))
    if overlays:
        log.info("Wrote %s to %s", text.count(len(overlays.names), "heat map"), args.heat_maps)


def _score_exported(detector: ExportedDetector, images: ImageSet, args: argparse.Namespace) -> None:
    if args.ray or args.heat_maps:
        raise UserError("An exported file gives only the table. For more, use the detector itself.")
    outcomes: Counter[bool] = Counter()

    def counting(chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for chunk in chunks:
            outcomes.update(chunk.flagged.dropna())
            yield chunk

    with shared.progress_bar() as progress:
        shared.emit(counting(detector.score_stream(images, progress=progress)), args.out)
    _report_unread(len(images), outcomes.total(), args.inputs)
    log.info("Flagged %s of %s.", f"{outcomes[True]:,}", text.count(outcomes.total(), "image"))


def _report_unread(given: int, judged: int, sources: list[str]) -> None:
    if not judged:
        raise UserError(f"Could not read {text.some(sources)}; the `error` column says why.")
    if unread := given - judged:
        log.warning("Could not read %s; the `error` column says why.", text.count(unread, "file"))
