"""Heads turn an encoder's features into an embedding and logits."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ood_engine.bundle import Tensors

T = TypeVar("T")


class Sharing:
    """Lets several scorers use one intermediate result."""

    def __init__(self) -> None:
        self._shared: dict[Hashable, Any] = {}

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]


class Outputs(Sharing):
    """What a head makes of a batch: `embedding` (N x D) and `logits` (N x classes)."""

    def __init__(self, embedding: Tensor, logits: Tensor) -> None:
        super().__init__()
        self.embedding, self.logits = embedding, logits

    def __len__(self) -> int:
        return len(self.logits)

    @property
    def unit(self) -> Tensor:
        return self.shared("unit", lambda: F.normalize(self.embedding, dim=1))


class Head(nn.Module):
    """Subclasses name their `kind` and pass their arguments up, which makes them storable."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Head"]]] = {}
    classifier: nn.Linear | None  # logits = classifier(embedding), where that is known

    def __init_subclass__(cls) -> None:
        Head.kinds[cls.kind] = cls

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.arguments = arguments

    def embed(self, features: Tensor) -> Tensor:
        return features

    def forward(self, features: Tensor) -> Outputs:
        assert self.classifier is not None
        embedding = self.embed(features)
        return Outputs(embedding, self.classifier(embedding))

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "arguments": self.arguments}


class LinearHead(Head):
    kind = "linear"
    classifier: nn.Linear

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width=width, classes=classes)
        self.classifier = nn.Linear(width, classes)

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None) -> "LinearHead":
        head = cls(weight.shape[1], weight.shape[0])
        bias = torch.zeros(len(weight)) if bias is None else bias
        head.classifier.load_state_dict({"weight": weight, "bias": bias})
        return head.to(weight.device).eval()


class GivenLogits(Head):
    """For precomputed rows that end in their logits."""

    kind = "given"

    def __init__(self, classes: int) -> None:
        super().__init__(classes=classes)
        self.classifier = None

    def forward(self, features: Tensor) -> Outputs:
        classes = self.arguments["classes"]
        return Outputs(features[:, :-classes], features[:, -classes:])


def restore_head(description: dict[str, Any], tensors: Tensors) -> Head:
    head = Head.kinds[description["kind"]](**description["arguments"])
    head.load_state_dict(tensors)
    return head.eval()
