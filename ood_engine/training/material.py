"""From users' images to the examples of a run. What calibrates or evaluates never trains."""

from collections.abc import Container, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.lookalikes import FOLDS, split
from ood_engine.common.progress import Progress, silent
from ood_engine.data import content
from ood_engine.data.items import Item, Skipped, report_skipped
from ood_engine.errors import UserError
from ood_engine.models.encoder import Encoder, ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.preprocessing import as_batch
from ood_engine.models.reading import read_ahead
from ood_engine.training.loop import seeded
from ood_engine.training.outliers import generate_features, generate_images

T = TypeVar("T")
_MOST_PIXEL_BYTES = 4 * 2**30  # of known images, and again of outliers
_HELD_SHARE, _FEWEST_HELD, _MOST_HELD = 0.2, 100, 2000
_FEWEST_GROUPS = 50  # look-alikes count as one, and fewer set an erratic threshold


def sample(members: Sequence[T], most: int) -> list[T]:
    """The same ones every time, in their order."""
    chosen = np.random.default_rng(0).permutation(len(members))[:most]
    return [members[position] for position in np.sort(chosen)]


def affordable(encoder: Encoder, batches: int) -> int:
    """A number of images that takes the encoder about as long on any hardware."""
    return batches * encoder.batch_size


def fits_in_memory(encoder: ImageEncoder) -> int:
    return _MOST_PIXEL_BYTES // (encoder.preprocessing.channels * encoder.preprocessing.size**2)


def hold_out(groups: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """A mask of whole look-alike groups among the `unseen`: a fifth, or up to half of a few."""
    groups = groups if groups.any() else np.arange(len(groups))
    folds = split(groups, labels)
    wanted = min(max(_HELD_SHARE * len(labels), _FEWEST_HELD), _MOST_HELD)
    held = np.zeros(len(labels), bool)
    for fold in range(FOLDS):
        more = held | (unseen & (folds == fold))
        is_enough = held.sum() >= wanted and len(set(groups[held])) >= _FEWEST_GROUPS
        if is_enough or (held.any() and 2 * more.sum() > len(labels)):
            break
        if set(labels[~more]) == set(labels) or not held.any():
            held = more
    return held


def read_inputs(
    encoder: Encoder,
    items: Sequence[Item],
    as_pixels: bool,
    progress: Progress = silent,
    stage: str = "Reading images",
    without: Container[str] = (),
) -> tuple[Tensor, list[Item], list[str]]:
    """Pixels or features on the encoder's device, with their items and digests.

    Leaves out unreadable images, and those whose digests are among `without`.
    """
    if not (as_pixels and encoder.takes_images):
        encoded = encode(encoder, items, progress, stage)
        report_skipped(encoded.failures)
        kept = encoded.take(
            np.flatnonzero(encoded.ok & [d not in without for d in encoded.digests])
        )
        return torch.as_tensor(kept.features, device=encoder.device), kept.items, kept.digests
    preprocessing = encoder.for_images().preprocessing
    failures: list[Skipped] = []

    def read(part: Sequence[Item]) -> list[tuple[np.ndarray, Item, str]]:
        found = []
        for item in part:
            try:
                raw = content.load(item)
                if (digest := content.digest(raw)) not in without:
                    found.append((preprocessing.pixels(raw), item, digest))
            except UserError as error:
                failures.append(Skipped(item.name, str(error)))
        return found

    rows = []
    for part in read_ahead(read, items, encoder.batch_size):
        rows += part
        progress(stage, len(rows), len(items))
    report_skipped(failures)
    if not rows:
        return torch.empty(0), [], []
    pixels, kept_items, digests = map(list, zip(*rows, strict=True))
    return as_batch(pixels, encoder.device), kept_items, digests


def features_of(encoder: ImageEncoder, pixels: Tensor, progress: Progress, stage: str) -> Tensor:
    """Of images that were made here, and are already cropped. They too meet the encoder once."""
    images = pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    items = [Item("generated", kind="memory", data=image) for image in images]
    whole = encoder.uncropped()
    return torch.as_tensor(encode(whole, items, progress, stage).features, device=encoder.device)


def generated_outliers(
    encoder: Encoder, known: Sequence[Item], as_pixels: bool, count: int, progress: Progress
) -> Tensor:
    """Made from the `known` images, and the same whenever those are."""
    stage = "Generating outliers"
    sources, _, _ = read_inputs(encoder, sample(known, count), True, progress, stage)
    with seeded(0):
        if not encoder.takes_images:
            return generate_features(sources, count)
        pixels = generate_images(sources, count).to(encoder.device)
    return pixels if as_pixels else features_of(encoder.for_images(), pixels, progress, stage)
