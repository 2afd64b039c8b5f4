"""ood-lens score"""

import argparse
import dataclasses
import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ood_engine.cli import batches, heat_maps, inputs, shared
from ood_engine.cli.collected import Collected
from ood_engine.common import text
from ood_engine.data.items import ImageSet, report_skipped
from ood_engine.data.sources import require_images
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.export.reading import ExportedDetector, open_detector
from ood_engine.storage.files import locate

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", help="a detector, or its export FILE.onnx")
    parser.add_argument(
        "inputs", type=inputs.images, nargs="+", metavar="INPUT", help="images, folders, zips, ..."
    )
    shared.add_table_output(parser)
    parser.add_argument(
        "--false-alarm", type=float, metavar="RATE", help="in place of the detector's own rate"
    )
    parser.add_argument(
        "--fail-above",
        type=float,
        metavar="SHARE",
        help="exit with 1 if more than this share of the images is flagged, such as 0.2",
    )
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
    batches.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.fail_above is not None and not 0 <= args.fail_above < 1:
        raise UserError(f"--fail-above is a share below 1, such as 0.2; got {args.fail_above:g}.")
    if args.ray and (args.false_alarm is not None or batches.are_asked_for(args)):
        raise UserError("--ray gives the table at the detector's own rate, and --fail-above.")
    # Of several inputs, one that is missing or damaged gets a row with its error.
    given = args.inputs if len(args.inputs) > 1 else args.inputs[0]
    images = require_images(given, text.some(args.inputs))
    detector = open_detector(args.detector)
    if isinstance(detector, ExportedDetector):
        return _score_exported(detector, images, args)
    if args.false_alarm is not None:
        detector = dataclasses.replace(detector, false_alarm=args.false_alarm)
    return _score(detector, images, args)


def _score(detector: Detector, images: ImageSet, args: argparse.Namespace) -> int:
    overlays = args.heat_maps and heat_maps.Writer(detector, args.heat_maps)
    collected = Collected(detector, images, args)
    tests_batches = batches.are_asked_for(args) or len(images) <= batches.MOST_UNASKED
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
            chunks = score_on_ray(locate(args.detector), images.items, args.ray, progress)
        elif tests_batches:
            chunks = collected.score(progress)
        else:
            chunks = detector.score_stream(images, progress=progress)
        chunks = noting_scores(chunks)
        if args.all_columns:
            chunks = iter([collected.with_all_columns(pd.concat(chunks, ignore_index=True))])
        shared.emit(chunks, args.out)
        judged = np.concatenate(scores)
        _report_unread(len(images), len(judged), args.inputs)
        headline = collected.timeline.headline() if tests_batches and not args.ray else None
    log.info(detector.calibration.batch_summary(judged, detector.false_alarm))
    if headline:
        log.info(headline)
    if overlays:
        log.info("Wrote %s to %s", text.count(len(overlays.names), "heat map"), args.heat_maps)
    status = _gate(int((judged > detector.threshold).sum()), len(judged), args.fail_above)
    collected.write_outputs(has_failed=bool(status))
    return status


def _score_exported(detector: ExportedDetector, images: ImageSet, args: argparse.Namespace) -> int:
    if args.ray or args.heat_maps or args.false_alarm is not None or batches.are_asked_for(args):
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
    return _gate(outcomes[True], outcomes.total(), args.fail_above)


def _gate(flagged: int, judged: int, most: float | None) -> int:
    """Return the exit status."""
    if most is None or flagged / judged <= most:
        return 0
    shares = text.percent(flagged / judged), text.percent(most)
    log.error("Failed: %s of the images are flagged, which is more than %s.", *shares)
    return 1


def _report_unread(given: int, judged: int, sources: list[str]) -> None:
    if not judged:
        raise UserError(f"Could not read {text.some(sources)}; the `error` column says why.")
    if unread := given - judged:
        log.warning("Could not read %s; the `error` column says why.", text.count(unread, "file"))
