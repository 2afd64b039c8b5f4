"""ood-lens export"""

import argparse
import logging

from ood_engine.cli import inputs, shared
from ood_engine.cli.outputs import OutputFile
from ood_engine.detector import Detector

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector")
    parser.add_argument("--out", required=True, type=OutputFile(".onnx"), metavar="FILE.onnx")
    parser.add_argument(
        "--check",
        type=inputs.images,
        metavar="DIR",
        help="images on which the file must match the detector, besides generated ones",
    )


def run(args: argparse.Namespace) -> None:
    detector = Detector.load(args.detector)
    with shared.progress_bar() as progress:
        gap = detector.export(args.out, args.check, progress=progress)
    if gap is not None:
        log.info("On your images its p-values are within %.4f of the detector's on average.", gap)
    log.info("Saved %s, which judged test pictures as the detector does.", args.out)
