"""What scorers are fitted on: the reference images as a model sees them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.lookalikes import LookAlikes
from ood_engine.common.progress import Progress, silent
from ood_engine.models.heads import Head, Outputs, Sharing
from ood_engine.models.probe import fit_probe

if TYPE_CHECKING:
    from ood_engine.scorers.held_out import HeldOut


@dataclass(eq=False)
class Reference(Sharing):
    """Encoder `features` with class numbers. Without `own_head`, a probe is fitted to them."""

    features: Tensor
    labels: Tensor
    classes: int  # the number of logits; an own head may not know every label
    own_head: Head | None = None
    trained_for: str | None = None  # the scorer that the model's training aimed at
    was_probe: bool = False  # `own_head` began as a probe, and then trained with the network
    known_groups: np.ndarray | None = None
    progress: Progress = silent  # follows the fit of a large probe
    # The folds that calibrate scorers fitted on this reference. Read it through `HeldOut.of`.
    held_out: "HeldOut | None" = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__init__()

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def head(self) -> Head:
        return self.own_head or fit_probe(self.features, self.labels, self.classes, self.progress)

    @cached_property
    def outputs(self) -> Outputs:
        return self.apply(self.features)

    @torch.no_grad()
    def apply(self, features: Tensor) -> Outputs:
        return self.head(features)

    @cached_property
    def look_alikes(self) -> LookAlikes:
        return LookAlikes(self.features, self.labels)

    @property
    def groups(self) -> np.ndarray:
        """A number for each image, shared by images that look alike."""
        if self.known_groups is None:
            self.known_groups = self.look_alikes.usual.groups
        return self.known_groups

    @cached_property
    def class_sizes(self) -> Tensor:
        """The number of images in each class that has any."""
        sizes = self.labels.bincount()
        return sizes[sizes > 0]

    @property
    def classifier(self) -> dict[str, Tensor]:
        layer = self.head.classifier
        assert layer is not None
        return {"weight": layer.weight.detach(), "bias": layer.bias.detach()}

    @cached_property
    def probed(self) -> "Reference":
        """The same features under a probe, in place of the model's own head."""
        classes = max(self.classes, int(self.labels.max()) + 1)
        return replace(self, classes=classes, own_head=None, trained_for=None, was_probe=False)

    def subset(self, rows: np.ndarray) -> "Reference":
        """Return the same model on fewer images. A probe is fitted afresh."""
        chosen = torch.as_tensor(rows, device=self.labels.device)
        groups = None if self.known_groups is None else self.known_groups[rows]
        features, labels = self.features[chosen], self.labels[chosen]
        return replace(self, features=features, labels=labels, known_groups=groups)
