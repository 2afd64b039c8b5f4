"""ood-lens report"""

import argparse
import logging
from pathlib import Path
from typing import Any

from ood_engine.cli import batches, inputs, shared
from ood_engine.cli.outputs import OutputFile
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.evaluation import judge
from ood_engine.report.page import write_report

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector")
    sets: dict[str, Any] = {"type": inputs.images, "metavar": "DIR"}
    parser.add_argument("--known", **sets, help="images of known classes")
    for role, what in (
        ("novel", "images that should be flagged"),
        ("incoming", "unlabelled images"),
    ):
        several = f"{what}; repeat for several sets"
        parser.add_argument(f"--{role}", **sets, action="append", help=several)
    batches.add_argument(parser)
    parser.add_argument(
        "--out", required=True, type=OutputFile(".html", ".htm"), metavar="FILE.html"
    )
    parser.add_argument("--title", help="default: the detector's file name")
    parser.add_argument("--umap", action="store_true", help="a UMAP map in place of the linear one")
    parser.add_argument(
        "--damaged-images",
        type=int,
        metavar="N",
        help="known images for the robustness charts; 0 leaves those out "
        "(default: as many as take about a minute, at least 30)",
    )
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    if not (args.known or args.novel or args.incoming):
        raise UserError("Give the images to report on: --incoming, or --known and --novel.")
    novel = shared.named_sets(args.novel, beside=args.incoming)
    incoming = shared.named_sets(args.incoming, beside=args.novel)
    detector = Detector.load(args.detector)
    with shared.progress_bar() as progress:
        write_report(
            args.out,
            detector,
            judge(detector, args.known, novel, incoming, progress=progress),
            title=args.title or Path(args.detector).name,
            umap=args.umap,
            damaged_images=args.damaged_images,
            batch_by=args.batch_by,
            seed=args.seed,
            progress=progress,
        )
    log.info("Saved %s", args.out)
