"""ood-lens report"""

import argparse
import logging
from pathlib import Path

from ood_engine.cli import shared
from ood_engine.cli.outputs import OutputFile
from ood_engine.detector import Detector
from ood_engine.evaluation import judge
from ood_engine.report.page import write_report

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_evaluation_arguments(parser)
    parser.add_argument(
        "--out", required=True, type=OutputFile(".html", ".htm"), metavar="FILE.html"
    )
    parser.add_argument("--title", help="default: the detector's file name")
    parser.add_argument(
        "--umap", action="store_true", help="a UMAP map; its first use compiles for minutes"
    )
    parser.add_argument(
        "--damaged-images",
        type=int,
        metavar="N",
        help="known images for the robustness charts; 0 leaves those out "
        "(default: as many as take about a minute, at least 30)",
    )
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    detector = Detector.load(args.detector)
    with shared.progress_bar() as progress:
        write_report(
            args.out,
            detector,
            judge(detector, args.known, shared.named_sets(args.novel), progress=progress),
            title=args.title or Path(args.detector).name,
            umap=args.umap,
            damaged_images=args.damaged_images,
            seed=args.seed,
            progress=progress,
        )
    log.info("Saved %s", args.out)
