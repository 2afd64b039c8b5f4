"""A model is an encoder and a head, with a record of the images it has learnt from."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from ood_engine.data.deep import Levels
from ood_engine.models.encoder import Encoder, restore_encoder
from ood_engine.models.fold_model import FoldModel
from ood_engine.models.heads import Head, Outputs, restore_head
from ood_engine.storage import bundle
from ood_engine.storage.bundle import Tensors
from ood_engine.storage.files import locate


@dataclass(frozen=True)
class Model:
    name: str
    encoder: Encoder
    # None until a head is fitted to a reference.
    head: Head | None = None
    classes: tuple[str, ...] = ()
    # Digests of the images that the weights have learnt from; None if nobody recorded them.
    trained_on: frozenset[str] | None = frozenset()
    # True if the head is a probe, which refits cheaply and so can be cross-fitted.
    probed: bool = False
    # How the model came to be, as plain JSON. `method` names the scorer it was trained for.
    notes: dict[str, Any] = field(default_factory=dict)
    # If it has learnt from its whole reference: the twins that score that reference in its place.
    folds: tuple[FoldModel, ...] = ()

    @property
    def white(self) -> Levels | None:
        """The white level with which it reads deep images, or the pair (black, white)."""
        return self.encoder.for_images().preprocessing.white if self.encoder.takes_images else None

    @property
    def has_tuned_folds(self) -> bool:
        """Whether its network, and not only its head, has learnt from the whole reference."""
        return any(twin.features is not None for twin in self.folds)

    @torch.no_grad()
    def outputs(
        self,
        features: np.ndarray | torch.Tensor,
        local: np.ndarray | torch.Tensor | None = None,
    ) -> Outputs:
        assert self.head is not None
        outputs = self.head(torch.as_tensor(features, device=self.encoder.device))
        if local is not None:
            outputs.local = torch.as_tensor(local, device=self.encoder.device)
        return outputs

    def predictions(self, outputs: Outputs) -> np.ndarray:
        """Class names, or None for each image if there is only one class."""
        names = self.classes if len(self.classes) > 1 else (None,)
        return np.array(names, dtype=object)[outputs.logits.argmax(dim=1).cpu().numpy()]

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "encoder": self.encoder.describe(),
            "head": self.head and self.head.describe(),
            "classes": list(self.classes),
            "probed": self.probed,
            "notes": self.notes,
            "folds": [fold.describe() for fold in self.folds],
        }

    def tensors(self) -> Tensors:
        head = self.head.state_dict() if self.head else {}
        tensors = bundle.nest("encoder", self.encoder.tensors()) | bundle.nest("head", head)
        for number, fold in enumerate(self.folds):
            tensors |= bundle.nest(f"folds.{number}", fold.tensors())
        if self.trained_on is not None:
            tensors["trained_on"] = bundle.pack_digests(self.trained_on)
        return tensors

    @classmethod
    def restore(
        cls, description: dict[str, Any], tensors: Tensors, module: nn.Module | None = None
    ) -> "Model":
        encoder = restore_encoder(description["encoder"], bundle.unnest("encoder", tensors), module)
        head = description["head"] and restore_head(
            description["head"], bundle.unnest("head", tensors)
        ).to(encoder.device)
        seen = tensors.get("trained_on")
        return cls(
            name=description["name"],
            encoder=encoder,
            head=head,
            classes=tuple(description["classes"]),
            trained_on=None if seen is None else bundle.unpack_digests(seen),
            probed=description["probed"],
            notes=description["notes"],
            folds=tuple(
                FoldModel.restore(fold, bundle.unnest(f"folds.{number}", tensors), encoder.device)
                for number, fold in enumerate(description.get("folds", []))
            ),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        bundle.write(locate(path), "model", {"model": self.describe()}, self.tensors())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Load a model file, or the model inside a detector file."""
        description, tensors = bundle.read(locate(path), "model", "detector")
        return cls.restore(description["model"], tensors)
