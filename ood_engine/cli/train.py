"""ood-lens train"""

import argparse
import dataclasses
import logging
from pathlib import Path

import numpy as np
import xxhash

from ood_engine.calibration.p_values import Calibration, check_rate
from ood_engine.cli import shared
from ood_engine.common import text
from ood_engine.common.progress import Progress
from ood_engine.data.items import ImageSet, Item, report_skipped
from ood_engine.data.sources import open_reference, require_images
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.evaluation import evaluate
from ood_engine.models.model import Model
from ood_engine.models.spec import load_model
from ood_engine.retraining import Retraining, Sets
from ood_engine.stats import before_after
from ood_engine.storage.files import workspace_root
from ood_engine.training.loop import History
from ood_engine.training.recipes import RECIPES
from ood_engine.training.scratch import WIDE_RESNET, untrained
from ood_engine.training.settings import DEPTHS, Settings, parse_option

log = logging.getLogger(__name__)
_BARS = " ▁▂▃▄▅▆▇█"


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_detector_arguments(parser)
    add = parser.add_argument_group("training").add_argument
    add("--recipe", default=Settings.recipe, help="see below (default: %(default)s)")
    add("--depth", choices=DEPTHS, help=f"how much trains (default: head; full for {WIDE_RESNET})")
    add("--outliers", metavar="DIR", help="images of no known class (default: generated)")
    add("--known", metavar="DIR", help="to measure accuracy on, before and after")
    add("--novel", action="append", metavar="DIR", help="to measure detection on; repeatable")
    add("--epochs", type=int)
    add("--learning-rate", type=float)
    add("--batch", type=int, help="known images in a step")
    add("--seed", type=int, default=0)
    add("--no-flip", action="store_true", help="never mirror images, as for text or digits")
    add("--option", action="append", default=[], metavar="NAME=NUMBER[,...]")
    lines = [f"--model {WIDE_RESNET} trains a network for 32 px images from scratch.", "recipes:"]
    for name, recipe in RECIPES.items():
        lines.append(f"  {name:9}{recipe.summary}")
        lines += [f"{'':13}{key}: {described.help}" for key, described in recipe.options.items()]
    parser.epilog = "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    check_rate(args.false_alarm)
    from_scratch = args.model == WIDE_RESNET
    settings = Settings(
        args.recipe.lower(),
        args.depth or ("full" if from_scratch else "head"),
        args.epochs,
        args.learning_rate,
        args.seed,
        args.batch,
        flip=not args.no_flip,
        options={n: parse_option(n, v) for n, _, v in (o.partition("=") for o in args.option)},
    )
    reference = open_reference(args.reference)
    log.info("Reference: %s", reference.summary())
    report_skipped(reference.skipped)
    novel = {name: _items(path, name) for name, path in shared.named_sets(args.novel).items()}
    roles = ("calibration", "outliers", "known")
    others = [_items(getattr(args, role), f"--{role}") for role in roles]
    sets = Sets(reference, *others, novel=[item for items in novel.values() for item in items])  # type: ignore[misc]
    if from_scratch:
        base = load_model(untrained(list(reference.class_counts), seed=args.seed), reference)
    else:
        base = load_model(shared.model_spec(args), reference)

    with shared.progress_bar() as progress:
        retraining = Retraining(base, sets, settings, progress)
        calibrating = np.zeros(len(sets.calibration or retraining.held))
        if shortfall := Calibration.of(calibrating).shortfall(args.false_alarm):
            raise UserError(shortfall)  # now, rather than after the training
        checkpoint = workspace_root() / "checkpoints" / _identity(retraining)
        if checkpoint.exists():
            log.info("Resuming a run that was cut off.")
        model = retraining.run(_report_epoch, checkpoint)
        detector = _detector(model, sets, args.false_alarm, progress)
        detector.save(args.out)
        checkpoint.unlink(missing_ok=True)
        log.info("%s\nSaved %s", before_after.provenance(model.notes), args.out)
        interval = map(text.percent, detector.calibration.rate_interval(args.false_alarm))
        log.info("Expect %s to %s false alarms.", *interval)
        changes = before_after.accuracy_changes(model.notes)
        if sets.known:
            both = _detector(base, sets, args.false_alarm, progress), detector
            old, new = (evaluate(each, sets.known, novel, progress) for each in both)
            changes += before_after.detection_changes(old, new)
    for change in changes:
        log.info("  %s", change)
    log.info(before_after.verdict(changes)[0])
    if not (sets.known and novel):
        log.info("Detection was not measured: give --known and --novel.")


def _items(path: str | None, what: str) -> list[Item]:
    images = ImageSet() if path is None else require_images(path, what)
    report_skipped(images.skipped)
    return images.items


def _detector(model: Model, sets: Sets, false_alarm: float, progress: Progress) -> Detector:
    calibration = sets.calibration or None
    return Detector.fit(sets.reference, model, "auto", false_alarm, calibration, progress=progress)


def _identity(retraining: Retraining) -> Path:
    """The same for the same run, so that repeating the command finds its checkpoint."""
    hasher = xxhash.xxh3_64(ascii(dataclasses.asdict(retraining.settings)).encode())
    hasher.update(ascii([retraining.fitting.labels, retraining.sets.outliers]).encode())
    hasher.update(retraining.fitting.images.features[retraining.rows].tobytes())
    hasher.update(ascii(retraining.start.head and retraining.start.head.state_dict()).encode())
    return Path(hasher.hexdigest())


def _report_epoch(history: History, scores: dict[str, np.ndarray]) -> None:
    """The losses, and a histogram of scores in one line for each role."""
    losses = ", ".join(f"{name} {value:.3f}" for name, value in history[-1].items())
    edges = np.histogram_bin_edges(np.concatenate([[], *scores.values()]), 16)
    lines = []
    for role, values in scores.items():
        counts = np.histogram(values, edges)[0]
        heights = np.ceil(counts / counts.max() * (len(_BARS) - 1)).astype(int)
        lines.append(f"{role} |{''.join(_BARS[height] for height in heights)}|")
    log.info("Epoch %s: %s   %s", len(history), losses, " ".join(lines))
