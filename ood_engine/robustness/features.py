"""Features of damaged images: the cache comes first, and an image is decoded at most once."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from ood_engine.corruptions.apply import VERSION, corrupt, seeds_of
from ood_engine.corruptions.catalogue import Condition
from ood_engine.data import content
from ood_engine.data.items import Item
from ood_engine.errors import UserError
from ood_engine.models.encoded import Encoded
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.preprocessing import as_batch
from ood_engine.models.reading import read_ahead
from ood_engine.storage.cache import FeatureCache


def damaged_features(
    encoder: ImageEncoder, images: Encoded, conditions: Sequence[Condition], seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Yield the features and local results of a batch of readable `images`, for each condition."""
    digests, pixels = images.digests, None
    with closing(FeatureCache()) as cache:
        for name, severity in conditions:
            if not severity:
                yield images.features, images.local
                continue
            key = f"{encoder.key} {name} {float(severity)} {seed} {VERSION} "
            vectors = cache.get(key, digests)
            if missing := [at for at, digest in enumerate(digests) if digest not in vectors]:
                pixels = _pixels(encoder, images) if pixels is None else pixels
                wanted = [digests[at] for at in missing]
                damaged = corrupt(pixels[missing], name, severity, seeds_of(wanted, name, seed))
                fresh = dict(zip(wanted, encoder(damaged).cpu().numpy(), strict=True))
                cache.put(key, fresh)
                vectors |= fresh
            yield encoder.split(np.array([vectors[digest] for digest in digests]))


def seconds_each(encoder: ImageEncoder) -> float:
    """About how long one image takes to damage and encode, timed on blank images."""
    names = ("gaussian_noise", "motion_blur", "fog", "pixelate")
    shape = (max(1, encoder.batch_size // len(names)), *encoder.preprocessing.input_shape)
    blank = torch.zeros(shape, dtype=torch.uint8, device=encoder.device)

    def timed() -> float:
        began = time.perf_counter()
        features = encoder(torch.cat([corrupt(blank, name, 3) for name in names])).cpu()
        return (time.perf_counter() - began) / len(features)

    return min(timed(), timed())  # the first run also sets the network up


def _pixels(encoder: ImageEncoder, images: Encoded) -> Tensor:
    expected = set(images.digests)

    def read(items: Sequence[Item]) -> list[np.ndarray]:
        raws = [content.load(item) for item in items]
        for item, raw in zip(items, raws, strict=True):
            if content.digest(raw) not in expected:
                raise UserError(f"{item.name} has changed since it was first read.")
        return [encoder.preprocessing.pixels(raw) for raw in raws]

    arrays = [array for part in read_ahead(read, images.items, 8) for array in part]
    return as_batch(arrays, encoder.device)
