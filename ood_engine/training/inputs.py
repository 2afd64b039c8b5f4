"""Reading images as the pixels or features that a run trains on."""

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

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
_MOST_BYTES = 4 * 2**30  # of known images, and again of outliers


def sample(members: Sequence[T], most: int) -> list[T]:
    """Return at most `most` of them, in their order and the same ones every time."""
    chosen = np.random.default_rng(0).permutation(len(members))[:most]
    return [members[position] for position in np.sort(chosen)]


def affordable(encoder: Encoder, batches: int) -> int:
    """Return a number of images that takes the encoder about as long on any hardware."""
    return batches * encoder.batch_size


def fits_in_memory(example: Tensor) -> int:
    """Return how many inputs of the size of `example` may be held at once."""
    return _MOST_BYTES // example.nbytes


def digests_of(items: Sequence[Item], progress: Progress = silent) -> set[str]:
    """Return the digests of the readable items, without decoding them."""
    found = set()
    for done, item in enumerate(items):
        progress("Reading the other sets", done, len(items))
        with suppress(UserError):
            found.add(content.digest(content.load(item)))
    return found


def read_inputs(
    encoder: Encoder,
    items: Sequence[Item],
    as_pixels: bool,
    progress: Progress = silent,
    stage: str = "Reading images",
    without: Container[str] = (),
) -> tuple[Tensor, list[Item], list[str]]:
    """Return pixels or features on the encoder's device, with their items and digests.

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
    """Return the features of generated images, which are already cropped, through the cache."""
    images = pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    items = [Item("generated", kind="memory", data=image) for image in images]
    whole = encoder.uncropped()
    return torch.as_tensor(encode(whole, items, progress, stage).features, device=encoder.device)


def generated_outliers(
    encoder: Encoder, known: Sequence[Item], as_pixels: bool, count: int, progress: Progress
) -> Tensor:
    """Return outliers made from the `known` images, the same ones for the same images."""
    stage = "Generating outliers"
    sources, _, _ = read_inputs(encoder, sample(known, count), True, progress, stage)
    with seeded(0):
        if not encoder.takes_images:
            return generate_features(sources, count)
        pixels = generate_images(sources, count).to(encoder.device)
    return pixels if as_pixels else features_of(encoder.for_images(), pixels, progress, stage)
