"""ood-lens train"""

import argparse
import logging

import numpy as np

from ood_engine.calibration.p_values import Calibration, check_rate
from ood_engine.cli import inputs, shared
from ood_engine.cli.fit import add_holding_out_arguments
from ood_engine.common import text
from ood_engine.common.progress import Progress
from ood_engine.corruptions.catalogue import SIGMA, Condition
from ood_engine.data.items import ImageSet, Item, report_skipped
from ood_engine.data.sources import open_reference, require_images
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.evaluation import evaluate
from ood_engine.models.model import Model
from ood_engine.models.spec import load_model
from ood_engine.retraining import Retraining, Sets
from ood_engine.robustness.sweep import sweep
from ood_engine.stats import before_after
from ood_engine.stats.before_after import Attempt, Change
from ood_engine.storage.files import workspace_root
from ood_engine.training.loop import History
from ood_engine.training.recipes import RECIPES
from ood_engine.training.scratch import WIDE_RESNET, untrained
from ood_engine.training.settings import DEPTHS, IMPROVE, Settings, parse_option

log = logging.getLogger(__name__)
_BARS = " ▁▂▃▄▅▆▇█"


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_detector_arguments(parser)
    add_holding_out_arguments(parser)
    add = parser.add_argument_group("training").add_argument
    add("--recipe", default=Settings.recipe, help="see below (default: %(default)s)")
    add("--depth", choices=DEPTHS, help=f"how much trains (default: head; full for {WIDE_RESNET})")
    add(
        "--outliers",
        type=inputs.images,
        metavar="DIR",
        help="images of no known class (default: generated)",
    )
    add(
        "--known",
        type=inputs.images,
        metavar="DIR",
        help="to measure accuracy on, before and after",
    )
    add(
        "--novel",
        type=inputs.images,
        action="append",
        metavar="DIR",
        help="to measure detection on; repeatable",
    )
    add("--epochs", type=int)
    add("--learning-rate", type=float)
    add("--batch", type=int, help="known images in a step")
    add("--seed", type=int, default=0)
    add("--no-flip", action="store_true", help="never mirror images, as for text or digits")
    add("--no-check", action="store_true", help="keep all of the training, even if it does harm")
    add(
        "--minutes",
        type=float,
        default=Settings.minutes,
        help=f"the time that --recipe {IMPROVE} may take (default: %(default)s)",
    )
    add("--option", action="append", default=[], metavar="NAME=NUMBER[,...]")
    lines = [f"--model {WIDE_RESNET} trains a network for 32 px images from scratch.", "recipes:"]
    lines.append(f"  {IMPROVE:9}Tries recipes and depths; keeps the best, or else the original.")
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
        check=not args.no_check,
        minutes=args.minutes,
    )
    reference = open_reference(args.reference)
    log.info("Reference: %s", reference.summary())
    report_skipped(reference.skipped)
    novel = {name: _items(path, name) for name, path in shared.named_sets(args.novel).items()}
    roles = ("calibration", "outliers", "known", "sample")
    sets = Sets(
        reference,
        novel=[item for items in novel.values() for item in items],
        groups=args.groups,
        **{role: _items(getattr(args, role), f"--{role}") for role in roles},
    )
    if from_scratch:
        base = load_model(untrained(list(reference.class_counts), seed=args.seed), reference)
    else:
        base = load_model(shared.model_spec(args), reference)

    with shared.progress_bar() as progress:
        retraining = Retraining(base, sets, settings, progress)
        if shortfall := Calibration.of(np.zeros(retraining.calibrating)).shortfall(
            args.false_alarm
        ):
            raise UserError(shortfall)  # now, rather than after the training
        checkpoint = workspace_root() / "checkpoints" / retraining.identity()
        if checkpoint.exists():
            log.info("Resuming a run that was cut off.")
        model = retraining.run(_report_epoch, checkpoint, _report_attempt)
        detector = _detector(model, sets, args.false_alarm, progress)
        detector.save(args.out)
        for file in checkpoint.parent.glob(f"{checkpoint.name}*"):
            file.unlink(missing_ok=True)
        if model is base:
            log.info(before_after.why_unchanged(retraining.attempts))
        else:
            log.info("%s: %s", model.name, before_after.provenance(model.notes))
        interval = map(text.percent, detector.calibration.rate_interval(args.false_alarm))
        log.info("Saved %s\nExpect %s to %s false alarms.", args.out, *interval)
        if model is base:
            return
        changes = before_after.checked_changes(model.notes)
        if sets.known:
            original = _detector(base, sets, args.false_alarm, progress, like=detector)
            changes = _changes(original, detector, sets, novel, progress)
    log.info("On the known and novel sets:" if sets.known else "On held-out images:")
    for change in changes:
        log.info("  %s", change)
    log.info(before_after.verdict(changes)[0])
    if not (sets.known and novel):
        log.info("Detection was not measured: give --known and --novel.")


def _changes(
    before: Detector, after: Detector, sets: Sets, novel: dict[str, list[Item]], progress: Progress
) -> list[Change]:
    """Measure both as `evaluate` and `robustness` do."""
    changes = before_after.evaluated_changes(
        *(evaluate(each, sets.known, novel, progress) for each in (before, after))
    )
    if after.model.encoder.takes_images and changes[0].what == before_after.ACCURACY:
        noise = [Condition(SIGMA, before_after.NOISE)]
        old, new = (
            sweep(each, sets.known, (), noise, progress=progress) for each in (before, after)
        )
        changes.insert(1, before_after.noisy_change(old.table, new.table))
    return changes


def _items(path: str | None, what: str) -> list[Item]:
    images = ImageSet() if path is None else require_images(path, what)
    report_skipped(images.skipped)
    return images.items


def _detector(
    model: Model, sets: Sets, false_alarm: float, progress: Progress, like: Detector | None = None
) -> Detector:
    """Fit the default detector, or one with the same method as `like`."""
    method = like.scorer.name if like else "auto"
    return Detector.fit(
        sets.reference,
        model,
        method,
        false_alarm,
        sets.calibration or None,
        sample=sets.sample or None,
        groups=sets.groups,
        looking_for="kinds" if like and method == "auto" else "auto",
        progress=progress,
    )


def _report_attempt(attempts: list[Attempt]) -> None:
    recipe, depth, changes = attempts[-1]
    outcome = "; ".join(map(str, changes)) or "there is too little time for it"
    log.info("Tried %s: %s.", Settings(recipe, depth).title, outcome)


def _report_epoch(history: History, planned: int, scores: dict[str, np.ndarray]) -> None:
    """Log the losses, and a histogram of scores in one line for each role."""
    losses = ", ".join(f"{name} {value:.3f}" for name, value in history[-1].items())
    edges = np.histogram_bin_edges(np.concatenate([[], *scores.values()]), 16)
    lines = []
    for role, values in scores.items():
        counts = np.histogram(values, edges)[0]
        heights = np.ceil(counts / counts.max() * (len(_BARS) - 1)).astype(int)
        lines.append(f"{role} |{''.join(_BARS[height] for height in heights)}|")
    log.info("Epoch %s: %s   %s", len(history), losses, " ".join(lines))
