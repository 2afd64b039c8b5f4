"""ood-lens robustness"""

import argparse
import logging

from ood_engine.cli import shared
from ood_engine.corruptions.catalogue import COMMON, grid
from ood_engine.detector import Detector
from ood_engine.robustness.results import DEFAULT_IMAGES
from ood_engine.robustness.summary import findings
from ood_engine.robustness.sweep import sweep

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_evaluation_arguments(parser, needs_novel=False)
    parser.add_argument(
        "--images",
        type=int,
        default=DEFAULT_IMAGES,
        metavar="N",
        help="sample at most N known and N novel images; fewer is quicker (default: %(default)s)",
    )
    parser.add_argument(
        "--corruptions",
        nargs="*",
        default=list(COMMON),
        metavar="NAME",
        help=f"{', '.join(COMMON)} (default: all)",
    )
    parser.add_argument(
        "--sigma",
        type=float,
        nargs="+",
        default=[],
        help="also Gaussian noise of these standard deviations, on the 0..255 scale",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the damage (default: %(default)s)")
    shared.add_table_output(parser)


def run(args: argparse.Namespace) -> None:
    conditions = grid(args.corruptions, args.sigma)
    detector = Detector.load(args.detector)
    with shared.progress_bar() as progress:
        sets = (args.known, args.novel or [])
        found = sweep(detector, *sets, conditions, args.images, seed=args.seed, progress=progress)
    log.info("\n".join(findings(found.table, detector.false_alarm)))
    shared.emit([found.table], args.out)
