"""ood-lens evaluate"""

import argparse
import json
from typing import Any

from ood_engine.cli import shared
from ood_engine.common import text
from ood_engine.detector import Detector
from ood_engine.evaluation import evaluate


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_evaluation_arguments(parser)
    parser.add_argument(
        "--masks", metavar="DIR", help="of the novel images' flaws, to measure the heat maps"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with shares in 0..1")


def run(args: argparse.Namespace) -> None:
    detector = Detector.load(args.detector)
    with shared.progress_bar() as progress:
        novel = shared.named_sets(args.novel)
        result = evaluate(detector, args.known, novel, progress, masks=args.masks)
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
    return "\n".join(lines)
