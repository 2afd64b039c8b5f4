"""A detector run over named sets of images, and measured on the known and novel ones."""

import dataclasses
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.data.image_table import ImageTable, JudgedImages, NamedSet, item_rows
from ood_engine.data.items import ImageSet, report_skipped
from ood_engine.data.roles import Role
from ood_engine.data.sources import Source, require_images, with_masks
from ood_engine.detector import NO_HEAT_MAP, Detector
from ood_engine.errors import UserError
from ood_engine.localisation import localise
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode, encode_stream, in_chunks
from ood_engine.models.heads import Outputs
from ood_engine.models.model import Model
from ood_engine.scorers import Scorer
from ood_engine.verdicts import Verdicts

log = logging.getLogger(__name__)


def evaluate(
    detector: Detector,
    known: Source,
    novel: Mapping[str, Source],
    progress: Progress = silent,
    *,
    masks: str | os.PathLike[str] | None = None,
    catch: float | None = None,
) -> dict[str, Any]:
    """Measure a detector's accuracy, false alarms and detection.

    Args:
        detector: The detector to measure.
        known: Further images of the known classes.
        novel: Images that ought to be flagged, by the name of their set.
        progress: Called with the stage, the steps done and the steps in all.
        masks: A folder or zip with masks of the novel images' flaws, under their names. Masks
            that lie among the images are found without it.
        catch: The share of the novel images to flag, such as 0.95. The threshold then moves to
            where that is so, and `false_alarm_asked` is the rate that puts it there.

    Returns:
        `accuracy`, `false_alarm_rate` and `false_alarm_interval`, and under `novel` each set's
        `auroc`, `aupr`, `fpr95`, `detection_rate` and `misses_by_class`. Images that the detector
        was made from are left out, and copies count once. If the detector looks for flaws, a set
        with masks also has their number as `masks`, `peak_hit_rate` and `pixel_auroc`.

    Example:
        >>> evaluate(detector, "known/", {"other fruit": "novel/"})["false_alarm_rate"]
    """
    if masks is not None and not detector.scorer.uses_patches:
        raise UserError(NO_HEAT_MAP)
    masked = {}
    if detector.scorer.uses_patches:
        masked = {name: require_images(source, name) for name, source in novel.items()}
    if masks is not None:
        masked = {name: with_masks(images, masks) for name, images in masked.items()}
        if not any(images.masks for images in masked.values()):
            raise UserError(f"No mask in {masks} has the name of a novel image.")
    verdicts = judge(detector, known, masked or novel, progress=progress)
    if catch is not None:
        verdicts = dataclasses.replace(verdicts, false_alarm=verdicts.rate_to_catch(catch))
    figures = verdicts.figures()
    for name, images in masked.items():
        counted = set(verdicts.rows.name[verdicts.counted & verdicts.images.in_set(name)])
        items = [item for item in images.items if item.name in counted]
        if found := localise(detector, images, items, progress):
            figures["novel"][name] |= found._asdict()
    return figures | {"model": detector.model.name, "method": detector.scorer.name}


def judge(
    detector: Detector,
    known: Source | None = None,
    novel: Mapping[str, Source] | None = None,
    incoming: Mapping[str, Source] | None = None,
    *,
    progress: Progress = silent,
) -> Verdicts:
    """Judge named sets of images.

    Args:
        detector: The detector that judges.
        known: Further images of the known classes.
        novel: Images that ought to be flagged, by the name of their set.
        incoming: Unlabelled images, by the name of their set.
        progress: Called with the stage, the steps done and the steps in all.

    Returns:
        The verdicts, from which the app and the report take all of their figures.

    Example:
        >>> print(judge(detector, "known/", {"other fruit": "novel/"}).headline())
    """
    given = {Role.NOVEL: novel or {}, Role.INCOMING: incoming or {}}
    named = [(name, role, source) for role in given for name, source in given[role].items()]
    if known is not None:
        taken = any(name == Role.KNOWN for name, _, _ in named)
        named.insert(0, ("the known set" if taken else "known", Role.KNOWN, known))
    if not named or len({name for name, _, _ in named}) < len(named):
        raise UserError("Give at least one set of images to judge, each with a name of its own.")
    takes_rows = not detector.model.encoder.takes_images
    listed = {
        NamedSet(str(number), name, role): require_images(source, name, as_features=takes_rows)
        for number, (name, role, source) in enumerate(named)
    }
    parts = {}
    for key, images in listed.items():
        chunks = judge_images(
            detector.model, [detector.scorer], detector.made_from, images, progress, key.name
        )
        part = JudgedImages.join(list(chunks))
        parts[key] = part.with_columns_of(images) if key.role == Role.INCOMING else part
        report_skipped(part.skipped)
        if part.rows.empty or (key.role != Role.INCOMING and part.rows.seen.all()):
            why = "is unreadable" if part.rows.empty else "was used to fit the detector"
            raise UserError(f"Nothing to evaluate: every image of {key.name} {why}.")
    table = ImageTable(parts, detector.model.classes)
    verdicts = verdicts_of(detector, table)
    for why, mask in verdicts.left_out.items():
        for name, files in table.rows.name[mask].groupby(table.rows.set, observed=True):
            count = text.count(len(files), "image")
            log.warning("Left out %s of %s, %s: %s", count, name, why, text.some(files))
    for warning in verdicts.warnings():
        log.warning(warning)
    return verdicts


def verdicts_of(detector: Detector, images: ImageTable) -> Verdicts:
    """Return the verdicts on images that `detector` has scored."""
    threshold = (detector.calibration, detector.false_alarm)
    return Verdicts(images, images.scores[0], *threshold, baseline=detector.baseline)


def judge_images(
    model: Model,
    scorers: Sequence[Scorer],
    made_from: Collection[str],
    images: ImageSet,
    progress: Progress = silent,
    name: str = "the images",
) -> Iterator[JudgedImages]:
    """Score one set with every scorer, a chunk at a time."""
    yield JudgedImages.empty(images.skipped)
    # Scorers that were fitted together share one bank of patches, and so one encoder.
    leader = max(scorers, key=lambda scorer: scorer.uses_patches)
    encoder = leader.encoder(model.encoder)

    def outputs_for(scorer: Scorer, images: Encoded, usual: Outputs) -> Outputs:
        own = encoder if scorer.uses_patches else scorer.encoder(model.encoder)
        if own in (encoder, model.encoder):
            return usual
        again = encode(own, images.items, progress, f"Scoring {name} by {scorer.title}")
        if again.failures:
            raise UserError(f"Some of {name} changed while they were being read. Try again.")
        return model.outputs(again.features, again.local)

    for chunk in in_chunks(encode_stream(encoder, images.items, progress, f"Scoring {name}")):
        if chunk.failures:
            yield JudgedImages.empty(chunk.failures, len(chunk.failures))
        if chunk.ok.any():
            readable = chunk.readable()
            outputs = model.outputs(readable.features, readable.local)
            each = [scorer(outputs_for(scorer, readable, outputs)) for scorer in scorers]
            yield with_scores(model, made_from, readable, torch.stack(each, dim=1).cpu().numpy())


def with_scores(
    model: Model, made_from: Collection[str], images: Encoded, scores: np.ndarray
) -> JudgedImages:
    """Describe readable `images` whose scores are known."""
    outputs = model.outputs(images.features)
    rows = item_rows(images.items).assign(
        digest=images.digests,
        prediction=model.predictions(outputs),
        confidence=outputs.confidence.cpu().numpy(),
        seen=[digest in made_from for digest in images.digests],
    )
    return JudgedImages(rows, images.features, scores)


def encoded_rows(images: ImageTable, rows: np.ndarray) -> Encoded:
    """Return some rows of a table in the form that an encoder gives."""
    digests = images.rows.digest.iloc[rows].tolist()
    return Encoded(images.items(rows), digests, [""] * len(rows), images.features[rows])
