"""ood-lens evaluate"""

import argparse
import dataclasses
import json
import logging
import math
from typing import Any

from ood_engine.cli import shared
from ood_engine.cli.outputs import OutputFile
from ood_engine.common import text
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.evaluation import evaluate

log = logging.getLogger(__name__)
_CLASSES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_evaluation_arguments(parser)
    parser.add_argument(
        "--masks", metavar="DIR", help="of the novel images' flaws, to measure the heat maps"
    )
    parser.add_argument(
        "--catch",
        type=float,
        metavar="SHARE",
        help="move the threshold to where this share of the novel images is caught, such as 0.95",
    )
    parser.add_argument(
        "--save", type=OutputFile(), metavar="DETECTOR", help="save it with that threshold"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with shares in 0..1")


def run(args: argparse.Namespace) -> None:
    if args.save and args.catch is None:
        raise UserError("--save keeps the threshold that --catch sets. Give both.")
    detector = Detector.load(args.detector)
    with shared.progress_bar() as progress:
        novel = shared.named_sets(args.novel)
        result = evaluate(detector, args.known, novel, progress, masks=args.masks, catch=args.catch)
    if args.catch is not None:
        rate = result["false_alarm_asked"]
        # Rounded up, since a hair less would let one more image through.
        flag = f"--false-alarm {math.ceil(rate * 1e6) / 1e6:g}"
        log.info("To catch %s, score with %s", text.percent(args.catch), flag)
        if args.save:
            dataclasses.replace(detector, false_alarm=rate).save(args.save)
            log.info("Saved %s", args.save)
    print(json.dumps(result, indent=2) if args.json else _in_words(result))


def _in_words(result: dict[str, Any]) -> str:
    percent = text.percent
    low, high = map(percent, result["false_alarm_interval"])
    lines = [
        f"known ({text.count(result['images'], 'image')})",
        f"  wrongly flagged  {percent(result['false_alarm_rate'])} (95% interval {low} to {high}; "
        f"asked for {percent(result['false_alarm_asked'])})",
    ]
    if result["accuracy"] is not None:
        lines.append(f"  accuracy         {percent(result['accuracy'])}")
    lines += _by_class("false alarms", result["false_alarms_by_class"])
    for name, novel in result["novel"].items():
        lines += [
            f"{name} ({text.count(novel['images'], 'image')})",
            f"  caught           {percent(novel['detection_rate'])}",
            f"  AUROC            {novel['auroc']:.3f}",
            f"  AUPR             {novel['aupr']:.3f} (guessing: {novel['aupr_base_rate']:.3f})",
            f"  FPR95            {percent(novel['fpr95'])} with known as positive, "
            f"{percent(novel['fpr95_novel_positive'])} with novel as positive",
        ]
        if "masks" in novel:
            lines += [
                f"  peak on the flaw {percent(novel['peak_hit_rate'])} of "
                f"{text.count(novel['masks'], 'image')} with a mask",
                f"  pixel AUROC      {novel['pixel_auroc']:.3f}",
            ]
        lines += _by_class("misses", novel["misses_by_class"], tells_what_as=True)
    return "\n".join(lines)


def _by_class(title: str, classes: list[dict[str, Any]], tells_what_as: bool = False) -> list[str]:
    worst = [entry for entry in classes if entry["errors"]]
    if not worst or (len(classes) == 1 and not (tells_what_as and worst[0]["passed_as"])):
        return []
    lines = [f"  {title} by class, worst first"]
    for entry in worst[:_CLASSES_SHOWN]:
        line = f"    {entry['class']}: {entry['errors']:,} of {entry['images']:,}"
        if tells_what_as and entry["passed_as"]:
            line += f", most as {entry['passed_as']} ({entry['confidence']:.0%} sure)"
        lines.append(line)
    if more := len(worst[_CLASSES_SHOWN:]):
        lines.append(f"    and {more:,} more, which --json lists")
    return lines
