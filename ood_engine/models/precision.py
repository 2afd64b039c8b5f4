"""Choosing the precision of a detector, by trying the quick ones on its own reference.

How much rounding a network stands depends on its weights and on the images. 8-bit integers suit
DINOv2-S better than ResNet-50, and an error that is lost among snapshots can swamp the small
differences between parts on one production line.
"""

import logging
import os
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from ood_engine.common.device import fast_dtype, is_fp32_forced
from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import Item
from ood_engine.data.sampling import steady_sample
from ood_engine.errors import UserError
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.graphs.conversion import Source
from ood_engine.models.runtime import FP32, LONG_JOB, Precision, is_heavy

log = logging.getLogger(__name__)

MOST_ERROR = 0.25  # see `relative_error`, and docs/figures.md for its effect on the survey
_SAMPLE, _FEWEST = 24, 8
_STAGE = "Choosing the precision"


def choose_precision(
    encoder: ImageEncoder, items: Sequence[Item], progress: Progress = silent
) -> ImageEncoder:
    """Return `encoder` in the quickest precision that keeps the features of the reference `items`.

    A small reference does not wait for a conversion to int8, unless `OOD_LENS_PRECISION` is "fast".
    """
    exact = encoder.with_precision(FP32)
    if is_fp32_forced() or encoder.architecture.library == "custom":
        return exact
    may_convert = len(items) >= LONG_JOB or os.environ.get("OOD_LENS_PRECISION") == "fast"
    for precision in candidates(encoder, may_convert, progress):
        quick = encoder.with_precision(precision)
        error = relative_error(exact, quick, items, progress)
        log.debug("The relative error in %s is %.3f.", precision.name, error)
        if error <= MOST_ERROR:
            log.info("Computing in %s, which keeps this reference's features.", precision.name)
            return quick
    return exact


def candidates(
    encoder: ImageEncoder, may_convert: bool = True, progress: Progress = silent
) -> Iterator[Precision]:
    """Yield the precisions that are quicker than fp32 on the encoder's device, quickest first."""
    if encoder.device.type != "cpu":
        yield Precision("fp16")
    elif is_heavy(encoder.network, encoder.preprocessing):
        if encoder.precision.graph:
            yield encoder.precision
        elif may_convert:
            progress("Preparing the network for this CPU", 0, 0)
            source = Source(encoder.architecture, encoder.network, encoder.preprocessing)
            if graph := source.convert("int8"):
                yield Precision("int8", graph)
        if fast_dtype(encoder.device) == torch.bfloat16:
            yield Precision("bf16")


def relative_error(
    exact: ImageEncoder, quick: ImageEncoder, items: Sequence[Item], progress: Progress = silent
) -> float:
    """Return how far `quick` moves a sample's features, over their distance to one another.

    It is the root mean square of the moves, over the median distance from an image to the nearest
    other one of the sample. It is infinite if too few images can be read to tell.
    """
    sample = [items[row] for row in steady_sample(items, _SAMPLE)]
    if len(sample) < _FEWEST:
        return np.inf
    wanted = encode(exact, sample, progress, _STAGE).distinct()
    if len(wanted.items) < _FEWEST:
        return np.inf
    try:
        found = encode(quick, wanted.items, progress, _STAGE)
    except UserError:  # its features are not even finite
        return np.inf
    if any(found.errors):
        return np.inf
    before, after = (F.normalize(torch.tensor(each.features)) for each in (wanted, found))
    gaps = (before[:, None] - before).norm(dim=2).fill_diagonal_(np.inf).amin(dim=1)
    return float((after - before).square().sum(dim=1).mean().sqrt() / gaps.median())
