"""The work of `Detector.fit`: opens the images, fits one method, and logs what it finds."""

import functools
import logging
from typing import NamedTuple

from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.fitting import Groups, ReferenceCheck, fit
from ood_engine.calibration.p_values import Calibration
from ood_engine.common import text
from ood_engine.common.aims import METHOD_FOR, check_aim
from ood_engine.common.progress import Progress
from ood_engine.data.items import report_skipped
from ood_engine.data.sources import Source, open_reference, require_images
from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.models.spec import AnyModel
from ood_engine.scorers import Scorer, make_scorer

log = logging.getLogger(__name__)


class OneMethod(NamedTuple):
    """The fields of a `Detector`, but for its false-alarm rate."""

    model: Model
    scorer: Scorer
    calibration: Calibration
    fitted_on: frozenset[str]
    strangers: tuple[str, ...]
    baseline: Baseline


def fit_one_method(
    reference: Source,
    model: AnyModel,
    scorer: Scorer,
    calibration: Source | None,
    *,
    sample: Source | None,
    groups: Groups | None,
    keep_strangers: bool,
    looking_for: str,
    progress: Progress,
) -> OneMethod:
    scorer, looking_for = _reconcile(scorer, looking_for)
    images = open_reference(reference)
    further = functools.partial(require_images, as_features=images.are_features)
    separate = None if calibration is None else further(calibration, "the calibration set")
    recent = None if sample is None else further(sample, "the sample")
    log.info("Reference: %s", images.summary())
    fitted = fit(
        model,
        images,
        lambda _: [scorer],
        separate,
        sample=recent,
        groups=groups,
        vouched=images.items if keep_strangers else (),
        looking_for=looking_for,
        progress=progress,
        on_check=_log_check,
    )
    report_skipped(entry for skipped in fitted.skipped.values() for entry in skipped)
    if fitted.held_out_accuracy is not None:
        log.info("Accuracy on held-out images: %s", text.percent(fitted.held_out_accuracy))
    for warning in fitted.choice.warnings if fitted.choice else ():
        log.warning(warning)
    strangers = tuple(fitted.images.items[row].name for row in fitted.strangers)
    if strangers:
        log.info(
            "Left out %s unlike the rest of the reference (--keep-strangers): %s",
            text.count(len(strangers), "image"),
            text.some(strangers, 10),
        )
    if scorer.name == "auto":
        log.info(fitted.aim.explain())
    names = [found.scorer.name for found in fitted.methods]
    chosen = names.index(fitted.aim.method) if fitted.aim.method in names else 0
    scorer, calibrated, _ = fitted.methods[chosen]
    baseline = fitted.baseline.of_method(chosen)
    return OneMethod(fitted.model, scorer, calibrated, fitted.fitted_on, strangers, baseline)


def _reconcile(scorer: Scorer, looking_for: str) -> tuple[Scorer, str]:
    """Return the scorer of whole images to fit and the aim, which a named method settles."""
    if scorer.name == "auto":
        return scorer, check_aim(looking_for)
    aim = {method: aim for aim, method in METHOD_FOR.items()}.get(scorer.name, "kinds")
    if check_aim(looking_for) not in ("auto", aim):
        raise UserError(
            f"The method {scorer.name} looks for {aim}, not for {looking_for}. Leave out either "
            "the method or what to look for."
        )
    return make_scorer("auto") if scorer.uses_patches else scorer, aim


def _log_check(check: ReferenceCheck) -> None:
    for warning in () if check.is_sample else check.warnings:
        log.warning(warning)
    if check.accuracy is not None:
        where = "a sample of the reference" if check.is_sample else "the reference"
        log.info("Accuracy on %s: %s", where, text.percent(check.accuracy))
