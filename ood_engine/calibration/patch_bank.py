"""A bank of reference patches, built and tested a batch at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
import xxhash
from torch import Tensor

from ood_engine.common.progress import Progress
from ood_engine.data.items import Item
from ood_engine.errors import UserError
from ood_engine.models.extract import encode_stream
from ood_engine.models.patch_encoder import PatchEncoder, cosines
from ood_engine.scorers.patches import worst_patches
from ood_engine.stats.coreset import coreset

BANK_SIZE = 6000


@dataclass(frozen=True)
class Bank:
    patches: Tensor
    owners: np.ndarray  # for each patch, the number of the image that it comes from

    @classmethod
    def of(cls, images: Iterable[tuple[int, str, Tensor]], count: int, pool: int) -> "Bank":
        """Draw `pool` patches evenly from `count` images, and keep a spread-out subset of those.

        Each image is given as its number, its digest and its patches.
        """
        drawn = []
        for number, digest, patches in images:
            cells = patches.flatten(0, 1)
            rng = np.random.default_rng(xxhash.xxh3_64_intdigest(digest.encode()))
            drawn.append(
                (digest, number, cells[rng.permutation(len(cells))[: math.ceil(pool / count)]])
            )
        drawn.sort(key=lambda image: image[0])  # so that the order of the files does not matter
        owners = np.concatenate([np.full(len(cells), number) for _, number, cells in drawn])
        points = torch.cat([cells for _, _, cells in drawn])
        kept = coreset(F.normalize(points, dim=1), BANK_SIZE)
        return cls(points[kept], owners[kept.cpu().numpy()])

    def scores(self, patches: Tensor, *owners: np.ndarray) -> list[float]:
        """Score one image's patches against those of each list of `owners` in turn."""
        similarities = cosines(self.patches, patches.flatten(0, 1))
        found = []
        for allowed in owners:
            usable = torch.from_numpy(np.isin(self.owners, allowed))
            nearest = similarities[usable].amax(dim=0) if usable.any() else similarities[0] * 0
            found.append(float(worst_patches(1 - nearest[None])))
        return found


def patches_of(
    encoder: PatchEncoder, items: Sequence[Item], rows: np.ndarray, progress: Progress, stage: str
) -> Iterator[tuple[int, str, Tensor]]:
    """Yield the row, digest and patches of the `items` at `rows`, which were readable before."""
    numbers = iter(rows.tolist())
    for batch in encode_stream(encoder, [items[row] for row in rows], progress, stage):
        if batch.failures:
            name, reason = batch.failures[0]
            raise UserError(f"{name} changed while it was being read ({reason}). Try again.")
        patches = torch.as_tensor(batch.local, device=encoder.device)
        yield from ((next(numbers), *image) for image in zip(batch.digests, patches, strict=True))
