"""ood-lens fit"""

import argparse
import logging

from ood_engine.cli import inputs, shared
from ood_engine.common import text
from ood_engine.common.aims import AIMS
from ood_engine.detector import Detector
from ood_engine.scorers import SCORERS, make_scorer

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_detector_arguments(parser)
    add_holding_out_arguments(parser)
    parser.add_argument(
        "--keep-strangers",
        action="store_true",
        help="fit on every reference image, even the few that are unlike all the rest",
    )
    parser.add_argument(
        "--looking-for",
        choices=AIMS,
        default="auto",
        help="new kinds of things, small flaws in known things, or both "
        "(default: %(default)s, which decides from the reference)",
    )
    parser.add_argument("--method", default="auto", help="see below (default: %(default)s)")
    parser.add_argument(
        "--option",
        type=option,
        action="append",
        default=[],
        metavar="NAME=NUMBER",
        help="an option of the method, such as temperature=2",
    )
    lines = ["methods:"]
    for name, scorer in SCORERS.items():
        lines.append(f"  {name:15}{scorer.summary}")
        lines += [f"{'':19}{key}: {described.help}" for key, described in scorer.options.items()]
    parser.epilog = "\n".join(lines)


def add_holding_out_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sample",
        type=inputs.images,
        metavar="DIR",
        help="recent images, unlabelled and mostly normal, which sharpen the threshold",
    )
    parser.add_argument(
        "--groups",
        metavar="COLUMN",
        help="hold out together the reference images that share this column of their list, such "
        "as a patient, clip or day; `folder` means their subfolder",
    )


def option(argument: str) -> tuple[str, float]:
    name, _, value = argument.partition("=")
    return name, float(value)


def run(args: argparse.Namespace) -> None:
    with shared.progress_bar() as progress:
        detector = Detector.fit(
            args.reference,
            shared.model_spec(args),
            make_scorer(args.method, **dict(args.option)),
            args.false_alarm,
            args.calibration,
            sample=args.sample,
            groups=args.groups,
            keep_strangers=args.keep_strangers,
            looking_for=args.looking_for,
            progress=progress,
        )
    detector.save(args.out)
    low, high = detector.calibration.rate_interval(detector.false_alarm)
    log.info("Method: %s. %s", detector.scorer.title, detector.scorer.explain())
    log.info(
        "False alarms: %s asked for; expect %s to %s, from %s held out.",
        *map(text.percent, (detector.false_alarm, low, high)),
        text.count(len(detector.calibration.scores), "image"),
    )
    log.info("Saved %s", args.out)
