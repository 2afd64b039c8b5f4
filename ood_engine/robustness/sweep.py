"""A detector run over the same images under many kinds and degrees of damage."""

import itertools
import logging
import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch

from ood_engine.calibration.lookalikes import look_alike_groups
from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.corruptions.catalogue import Condition, grid
from ood_engine.data import content
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import Location, Source, require_images
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.evaluation import encoded_rows, judge
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode
from ood_engine.models.uncertainty import split_uncertainty
from ood_engine.robustness.features import damaged_features, seconds_each
from ood_engine.robustness.results import DEFAULT_IMAGES, OUTCOME, Sweep, sample

log = logging.getLogger(__name__)


def sweep(
    detector: Detector,
    known: Source,
    novel: Iterable[Source] | Mapping[str, Source] | Location = (),
    conditions: Sequence[Condition] | None = None,
    images: int = DEFAULT_IMAGES,
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> Sweep:
    """Measure a detector on damaged images, at the threshold that was set on clean ones.

    Args:
        detector: The detector to measure.
        known: Images of the known classes.
        novel: Images that ought to be flagged: one path, or several sets in a list or by name.
        conditions: The corruptions and their severities; by default all.
        images: At most so many known images are damaged, and as many novel ones.
        seed: For the damage.
        progress: Called with the stage, the steps done and the steps in all.

    Returns:
        The outcomes. Their `table` has a row for each condition.

    Example:
        >>> sweep(detector, "known/", ["novel/"], images=100).table
    """
    if images < 1:
        raise UserError("The sample needs at least one image.")
    encoder = detector.encoder.for_images("Corrupting")
    conditions = grid() if conditions is None else conditions

    def shortlist(source: Source, name: str) -> ImageSet:
        return _shortlist(detector, require_images(source, name), images, progress)

    if not isinstance(novel, Mapping):
        sources = [novel] if isinstance(novel, str | os.PathLike) else novel
        novel = {f"novel set {number}": source for number, source in enumerate(sources, start=1)}
    others = {name: shortlist(source, name) for name, source in novel.items()}
    verdicts = judge(detector, shortlist(known, "the known set"), others, progress=progress)

    def sampled(mask: np.ndarray) -> Encoded:
        rows = np.flatnonzero(mask)
        drawn = rows[sample(verdicts.rows.digest.iloc[rows].tolist(), images)]
        return encoded_rows(verdicts.images, drawn)

    familiar, unfamiliar = sampled(verdicts.known), sampled(verdicts.novel)
    counts = len(familiar.items), len(unfamiliar.items)
    damaged = sum(severity > 0 for _, severity in conditions)
    log.info(
        "Damaging %s known and %s novel images in %s: about %s, less what is cached.",
        *counts,
        text.count(damaged, "way"),
        text.duration(damaged * sum(counts) * seconds_each(encoder)),
    )
    chosen = Encoded.join([familiar, unfamiliar])
    return measure(detector, chosen, counts[0], conditions, seed=seed, progress=progress)


def _shortlist(detector: Detector, images: ImageSet, wanted: int, progress: Progress) -> ImageSet:
    """Return only the images that a sample of `wanted` needs, so that no other is encoded.

    Those that the figures will leave out stay in, to be reported.
    """
    if len(images) <= wanted:
        return images
    digests = []
    for item in images.items:
        try:
            digests.append(content.digest(content.load(item)))
        except UserError:
            digests.append("")
    used = detector.made_from
    items = [item for item, d in zip(images.items, digests, strict=True) if not d or d in used]
    fresh = (at for at in sample(digests, len(digests)) if digests[at] and digests[at] not in used)
    while wanted > 0 and (more := [images.items[at] for at in itertools.islice(fresh, wanted)]):
        items += more
        encoded = encode(detector.encoder, more, progress, "Reading the sample")
        wanted -= int(encoded.ok.sum())  # some may not decode
    return ImageSet(items, images.skipped)


def measure(
    detector: Detector,
    images: Encoded,
    known: int,
    conditions: Sequence[Condition],
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> Sweep:
    """Sweep `images`, of which the first `known` are known and the rest novel."""
    encoder, count = detector.encoder.for_images("Corrupting"), len(images.items)
    groups = np.concatenate(
        [_groups(images.take(rows)) for rows in np.split(np.arange(count), [known])]
    )
    if encoder is not detector.model.encoder:  # the scorer needs more than the features
        digests, images = (
            images.digests,
            encode(encoder, images.items, progress, "Reading the sample"),
        )
        if images.digests != digests:
            raise UserError("Some images have changed since they were first read.")
    distinct = list(dict.fromkeys(Sweep.key(condition) for condition in conditions))
    outcomes = np.zeros((len(distinct), count), OUTCOME)
    done = 0
    for batch in np.array_split(np.arange(count), -(-count // encoder.batch_size)):
        each = damaged_features(encoder, images.take(batch), distinct, seed)
        for at, found in enumerate(each):
            outcomes[at, batch] = _judge(detector, *found)
            done += len(batch)
            progress("Damaging and scoring", done, outcomes.size)
    classes = detector.model.classes
    numbers = {name: number for number, name in enumerate(classes) if len(classes) > 1}
    labels = np.array([numbers.get(item.label or "", -1) for item in images.items[:known]])
    by_condition = dict(zip(distinct, outcomes, strict=True))
    return Sweep(list(conditions), by_condition, labels, detector.threshold, groups)


def _groups(images: Encoded) -> np.ndarray:
    """Return the look-alike group of each clean image."""
    if len(images.items) < 3:
        return np.arange(len(images.items))
    labels = np.unique([item.label or "" for item in images.items], return_inverse=True)[1]
    return look_alike_groups(torch.tensor(images.features), torch.tensor(labels))


def _judge(detector: Detector, features: np.ndarray, local: np.ndarray | None) -> np.ndarray:
    outputs = detector.model.outputs(features, local)
    guess, confidence = outputs.logits.argmax(dim=1), outputs.confidence
    _, data, distributional = split_uncertainty(outputs.logits)
    columns = (detector.scorer(outputs), guess, confidence, data, distributional)
    return np.rec.fromarrays([column.cpu().numpy() for column in columns], dtype=OUTCOME)
