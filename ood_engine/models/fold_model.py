"""What a model that has learnt from its whole reference needs to be calibrated on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ood_engine.models.heads import Head, restore_head
from ood_engine.storage import bundle
from ood_engine.storage.bundle import Tensors


@dataclass(frozen=True, eq=False)
class FoldModel:
    """A twin of a trained model: the same run, without one fold of the reference.

    If the network was tuned, the twin's is too large to keep. The features that it gives the
    reference images are kept in its place.
    """

    head: Head
    trained_on: frozenset[str]  # digests of reference images
    held_out: frozenset[str]
    features: Tensor | None = None  # of both sets of images, sorted by digest

    def masks(self, digests: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return which of these images it has learnt from, and which it has held out."""
        trained_on, held_out = self.trained_on, self.held_out
        return np.array([d in trained_on for d in digests]), np.array(
            [d in held_out for d in digests]
        )

    def features_of(self, digests: Sequence[str], usual: Tensor) -> Tensor:
        """Return the `usual` features of these images, replaced by its own where it has them."""
        if self.features is None:
            return usual
        row_of = {digest: row for row, digest in enumerate(sorted(self.trained_on | self.held_out))}
        rows = torch.tensor([row_of.get(digest, -1) for digest in digests], device=usual.device)
        return torch.where(rows[:, None] < 0, usual, self.features.to(usual)[rows])

    def describe(self) -> dict[str, Any]:
        return {"head": self.head.describe()}

    def tensors(self) -> Tensors:
        tensors = bundle.nest("head", self.head.state_dict())
        tensors["trained_on"] = bundle.pack_digests(self.trained_on)
        tensors["held_out"] = bundle.pack_digests(self.held_out)
        return tensors if self.features is None else tensors | {"features": self.features}

    @classmethod
    def restore(
        cls, description: dict[str, Any], tensors: Tensors, device: torch.device
    ) -> "FoldModel":
        return cls(
            restore_head(description["head"], bundle.unnest("head", tensors)).to(device),
            bundle.unpack_digests(tensors["trained_on"]),
            bundle.unpack_digests(tensors["held_out"]),
            tensors.get("features"),
        )
