"""Items to features: reading and decoding run ahead of the network, and the cache comes first."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch

from ood_engine.common.progress import Progress, silent
from ood_engine.data import content
from ood_engine.data.decode import Raw
from ood_engine.data.items import Item
from ood_engine.errors import UserError
from ood_engine.models import gpu_jpeg
from ood_engine.models.encoded import Encoded, stack_rows
from ood_engine.models.preprocessing import as_batch
from ood_engine.models.reading import read_ahead, split
from ood_engine.storage.cache import FeatureCache

if TYPE_CHECKING:
    from ood_engine.models.encoder import Encoder, ImageEncoder

_FEATURE_ROWS = 4096


def encode(
    encoder: Encoder,
    items: Sequence[Item],
    progress: Progress = silent,
    stage: str = "Reading images",
    *,
    cached: bool = True,
) -> Encoded:
    return Encoded.join(list(encode_stream(encoder, items, progress, stage, cached=cached)))


def encode_stream(
    encoder: Encoder,
    items: Sequence[Item],
    progress: Progress = silent,
    stage: str = "Reading images",
    *,
    cached: bool = True,
) -> Iterator[Encoded]:
    """Encode `items` in order, holding only a few batches in memory."""
    done = 0
    progress(stage, done, len(items))
    for batch in encoder.batches(items, cached):
        done += len(batch.items)
        progress(stage, done, len(items))
        yield batch


def in_chunks(
    batches: Iterator[Encoded], rows: int = 4096, seconds: float = 1
) -> Iterator[Encoded]:
    """Join batches into chunks that are large enough to score efficiently, yet come promptly."""
    waiting: list[Encoded] = []
    since = time.monotonic()
    for batch in batches:
        waiting.append(batch)
        if len(waiting) * len(batch.items) >= rows or time.monotonic() - since > seconds:
            yield Encoded.join(waiting)
            waiting, since = [], time.monotonic()
    if waiting:
        yield Encoded.join(waiting)


@dataclass
class _Batch:
    items: list[Item] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # by digest
    # The images that are not in the cache: their digests, and their pixels in the same order.
    missing: list[str] = field(default_factory=list)
    pixels: list[torch.Tensor] = field(default_factory=list)

    @classmethod
    def join(cls, parts: list[_Batch]) -> _Batch:
        whole = cls()
        for part in parts:
            whole.items += part.items
            whole.digests += part.digests
            whole.errors += part.errors
            whole.vectors |= part.vectors
            whole.missing += part.missing
            whole.pixels += part.pixels
        return whole


def encode_images(encoder: ImageEncoder, items: Sequence[Item], cached: bool) -> Iterator[Encoded]:
    if cached:
        _ = encoder.key  # here, so that the reading threads do not each hash the weights
    with closing(FeatureCache()) if cached else nullcontext() as cache:

        def look_up(digests: list[str]) -> dict[str, np.ndarray]:
            return encoder.recall(cache, digests) if cache else {}

        def prepare(group: Sequence[Item]) -> list[_Batch]:
            return [_prepare(encoder, group, look_up)]

        with closing(read_ahead(prepare, items, encoder.batch_size)) as batches:
            for batch in map(_Batch.join, batches):
                if batch.missing:
                    pixels = torch.cat([part.to(encoder.device) for part in batch.pixels])
                    batch.vectors |= encoder.compute(cache, batch.missing, pixels)
                outcomes = zip(batch.digests, batch.errors, strict=True)
                rows = [batch.vectors[digest] for digest, error in outcomes if not error]
                found = encoder.split(stack_rows(rows)) if rows else (stack_rows([]), None)
                yield Encoded(batch.items, batch.digests, batch.errors, *found)


def _prepare(
    encoder: ImageEncoder,
    items: Sequence[Item],
    look_up: Callable[[list[str]], dict[str, np.ndarray]],
) -> _Batch:
    batch = _Batch(list(items), [""] * len(items), [""] * len(items))
    raws = {}
    for position, item in enumerate(items):
        if item.kind == "features":
            raise UserError("These are precomputed features, but the model takes images.")
        try:
            raw = content.load(item)
            batch.digests[position] = content.digest(raw)
            raws[position] = raw
        except UserError as error:
            batch.errors[position] = str(error)
    batch.vectors = look_up(batch.digests)
    missing = {batch.digests[position]: raw for position, raw in raws.items()}
    _decode(encoder, batch, {d: raw for d, raw in missing.items() if d not in batch.vectors})
    return batch


def _decode(encoder: ImageEncoder, batch: _Batch, raws: dict[str, Raw]) -> None:
    preprocessing, device = encoder.preprocessing, encoder.device
    if encoder.uses_nvjpeg:
        for digests, pixels in gpu_jpeg.decode_plain(raws, preprocessing, device):
            batch.missing += digests
            batch.pixels.append(pixels)
            raws = {digest: raw for digest, raw in raws.items() if digest not in digests}
    decoded = []
    for digest, raw in raws.items():
        try:
            decoded.append(preprocessing.pixels(raw))
            batch.missing.append(digest)
        except UserError as error:
            outcomes = zip(batch.digests, batch.errors, strict=True)
            batch.errors = [str(error) if other == digest else before for other, before in outcomes]
    if decoded:
        batch.pixels.append(as_batch(decoded, torch.device("cpu")))


def read_features(items: Sequence[Item], width: int) -> Iterator[Encoded]:
    """Read precomputed features, which must be rows of `width` numbers."""
    return (_feature_rows(part, width) for part in split(items, _FEATURE_ROWS))


def _feature_rows(items: Sequence[Item], width: int) -> Encoded:
    rows = [content.load(item) for item in items]
    for item, row in zip(items, rows, strict=True):
        if not isinstance(row, np.ndarray) or row.shape != (width,):
            raise UserError(
                f"{item.name} is not a row of {width} numbers (features, then any "
                "logits), which this detector of precomputed features takes."
            )
    features = stack_rows(rows)
    finite = np.isfinite(features).all(axis=1)
    errors = ["" if ok else "holds NaN or infinity" for ok in finite.tolist()]
    return Encoded(list(items), [content.digest(row) for row in features], errors, features[finite])
