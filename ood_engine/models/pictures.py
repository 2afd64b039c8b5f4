"""What pictures tell without a network: their quality, and the day on which they were taken."""

import contextlib
import datetime
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ExifTags

from ood_engine.common.progress import Progress, silent
from ood_engine.data import content, quality
from ood_engine.data.decode import DECODER_VERSION, Raw, open_header
from ood_engine.data.items import Item
from ood_engine.errors import UserError
from ood_engine.models.encoded import Encoded
from ood_engine.models.encoder import Encoder
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.models.reading import read_ahead
from ood_engine.storage.cache import FeatureCache

_VERSION = 1  # part of the cache key: raise it when a measure changes
_BATCH = 32
_IN_STANDARD = 200  # reference pictures that set the standard of quality


class PictureFacts(NamedTuple):
    """Each has an entry for each picture, which is NaN if there is nothing to tell."""

    quality: np.ndarray  # pictures x measures
    days: np.ndarray  # as `datetime.date.toordinal` counts them


def read_facts(
    encoder: Encoder, items: Sequence[Item], digests: Sequence[str], progress: Progress = silent
) -> PictureFacts:
    """Measure pictures as `encoder` sees them. Only those that are not cached are read."""
    found: dict[str, np.ndarray] = {}
    if encoder.takes_images:
        preprocessing = encoder.for_images().preprocessing
        key = f"facts {_VERSION} {DECODER_VERSION} {content.digest(repr(preprocessing).encode())}"

        def read(group: Sequence[Item]) -> list[tuple[str, np.ndarray] | None]:
            return [_facts(preprocessing, item) for item in group]

        with contextlib.closing(FeatureCache()) as cache:
            found = cache.get(key, digests)
            missing = [
                *{d: i for d, i in zip(digests, items, strict=True) if d not in found}.values()
            ]
            with contextlib.closing(read_ahead(read, missing, _BATCH)) as batches:
                for number, batch in enumerate(batches):
                    progress("Measuring picture quality", number * _BATCH, len(missing))
                    cache.put(key, fresh := dict(filter(None, batch)))
                    found |= fresh
    nothing = np.full(quality.MEASURES + 1, np.nan, np.float32)
    table = np.array([found.get(digest, nothing) for digest in digests]).reshape(-1, len(nothing))
    return PictureFacts(table[:, :-1], table[:, -1])


def reference_quality(encoder: Encoder, reference: Encoded) -> np.ndarray:
    """Return the measures of a sample of `reference`, from which a `quality.Standard` is made."""
    # By content, so that a few more images leave most of the sample as it is.
    some = reference.take(np.argsort(reference.digests)[:_IN_STANDARD])
    measured = read_facts(encoder, some.items, some.digests).quality
    return measured[~np.isnan(measured).any(axis=1)]


def _facts(preprocessing: Preprocessing, item: Item) -> tuple[str, np.ndarray] | None:
    try:
        raw = content.load(item)
        facts = [*quality.measure(preprocessing.pixels(raw)), _day_taken(raw)]
        # The digest is taken anew, as the file may have changed since it was scored.
        return content.digest(raw), np.array(facts, np.float32)
    except UserError:
        return None


def _day_taken(raw: Raw) -> float:
    # Damaged or missing metadata does not make a damaged picture.
    with contextlib.suppress(Exception):
        exif = (open_header(io.BytesIO(raw)) if isinstance(raw, bytes) else raw).getexif()  # type: ignore[union-attr]
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        day = (taken or exif[ExifTags.Base.DateTime])[:10]
        return datetime.date.fromisoformat(day.replace(":", "-")).toordinal()
    return np.nan
