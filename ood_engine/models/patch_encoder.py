"""Encoders that give local results beside each image's features, from the same forward pass."""

import dataclasses
import json
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
import xxhash
from torch import Tensor

from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.patch_layers import PatchLayers, WithPatches, find_layers
from ood_engine.storage.cache import FeatureCache

Rows = dict[str, np.ndarray]  # by digest
_MOST_IMAGES = 64  # in a batch, as patches are hundreds of times as large as features
_PATCHES_AT_ONCE = 1024


class PatchEncoder(ImageEncoder):
    """Gives the features of `base`, and as `Encoded.local` rows x columns x channels of patches."""

    def __init__(self, base: ImageEncoder, layers: PatchLayers, feature_count: int) -> None:
        self.base, self.layers, self.feature_count = base, layers, feature_count
        network = WithPatches(base.network, layers)
        super().__init__(
            base.architecture, network, base.preprocessing, base.device, base.precision
        )
        self.lock = base.lock  # hooks on the shared network must see only this encoder's passes

    @classmethod
    def of(cls, base: ImageEncoder) -> "PatchEncoder":
        """Choose the layers to read, or raise `NoPatches`."""
        blank = torch.zeros(1, *base.preprocessing.input_shape, device=base.device)
        with base.lock:
            return cls(base, *find_layers(base.network, blank))

    @cached_property
    def key(self) -> str:
        layers = json.dumps(dataclasses.asdict(self.layers))
        return xxhash.xxh3_128_hexdigest(f"{self.base.key} {layers}".encode())

    @property
    def batch_size(self) -> int:
        return min(self.base.batch_size, _MOST_IMAGES)

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features, patches = np.hsplit(rows, [self.feature_count])
        return features.copy(), patches.reshape(len(rows), *self.layers.grid, -1)

    def recall(self, cache: FeatureCache, digests: Sequence[str]) -> Rows:
        features = cache.get(self.base.key, digests)
        with closing(FeatureCache.of_patches()) as bulky:
            patches = bulky.get(self.key, list(features))
        return {digest: np.concatenate([features[digest], patches[digest]]) for digest in patches}

    def remember(self, cache: FeatureCache, rows: Rows) -> None:
        cache.put(self.base.key, {d: row[: self.feature_count] for d, row in rows.items()})
        with closing(FeatureCache.of_patches()) as bulky:
            bulky.put(self.key, {d: row[self.feature_count :] for d, row in rows.items()})

    def _forward(self, pixels: Tensor) -> Tensor:
        rows = super()._forward(pixels)
        patches = rows[:, self.feature_count :]
        patches.copy_(patches.half())  # as the cache holds them, so that it changes no score
        return rows


class DistanceEncoder(ImageEncoder):
    """Gives an image's features, and as `Encoded.local` its patches' distances to a `bank`.

    The patches themselves never leave their batch.
    """

    def __init__(self, patches: PatchEncoder, bank: Tensor) -> None:
        base = patches.base
        parts = base.architecture, base.network, base.preprocessing
        super().__init__(*parts, base.device, base.precision)
        self.runtime = patches.runtime
        self.patches, self.bank = patches, bank.float().to(base.device)

    @cached_property
    def key(self) -> str:
        return self.patches.key + xxhash.xxh3_64_hexdigest(self.bank.cpu().numpy().tobytes())

    def __call__(self, pixels: Tensor) -> Tensor:
        parts = pixels.split(self.patches.batch_size)
        return torch.cat([self._measured(self.patches(part)) for part in parts])

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features, distances = self.patches.split(rows)
        return features, distances[..., 0]

    def recall(self, cache: FeatureCache, digests: Sequence[str]) -> Rows:
        found = cache.get(self.key, digests)
        missing = [digest for digest in digests if digest not in found]
        return found | self._from_patches(
            cache, self.patches.recall(cache, missing) if missing else {}
        )

    def compute(self, cache: FeatureCache | None, digests: Sequence[str], pixels: Tensor) -> Rows:
        return self._from_patches(cache, self.patches.compute(cache, digests, pixels))

    def _from_patches(self, cache: FeatureCache | None, with_patches: Rows) -> Rows:
        if not with_patches:
            return {}
        wide = torch.from_numpy(np.stack(list(with_patches.values()))).to(self.device)
        rows = dict(zip(with_patches, self._measured(wide).cpu().numpy(), strict=True))
        if cache:
            self.remember(cache, rows)
        return rows

    def _measured(self, rows: Tensor) -> Tensor:
        count = self.patches.feature_count
        patches = rows[:, count:].reshape(-1, self.bank.shape[1])
        distances = [distance_to(self.bank, part) for part in patches.split(_PATCHES_AT_ONCE)]
        return torch.cat([rows[:, :count], torch.cat(distances).view(len(rows), -1)], dim=1)


def cosines(patches: Tensor, bank: Tensor) -> Tensor:
    """Return every cosine, as patches x bank. Lengths that fp16 has rounded would hide the
    smallest distances, so they are set to 1 again."""
    return F.normalize(patches, dim=-1) @ F.normalize(bank, dim=-1).T


def distance_to(bank: Tensor, patches: Tensor) -> Tensor:
    """Return the cosine distance from each patch to its nearest in `bank`."""
    return 1 - cosines(patches, bank).amax(dim=-1)
