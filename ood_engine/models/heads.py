"""Heads turn an encoder's features into an embedding and logits."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ood_engine.common.registry import Registry
from ood_engine.storage.bundle import Tensors

T = TypeVar("T")
HEADS: Registry["Head"] = Registry("head")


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

    def __init__(self, embedding: Tensor, logits: Tensor, features: Tensor | None = None) -> None:
        super().__init__()
        self.embedding, self.logits = embedding, logits
        self.features = embedding if features is None else features  # what the head received
        # What a scorer's own encoder gives beside the features, such as each patch's distance.
        self.local: Tensor | None = None

    def __len__(self) -> int:
        return len(self.logits)

    @property
    def confidence(self) -> Tensor:
        """The softmax probability of the likeliest class."""
        return self.logits.softmax(dim=1).amax(dim=1)

    @property
    def unit(self) -> Tensor:
        return self.shared("unit", lambda: F.normalize(self.embedding, dim=1))


class Head(nn.Module):
    """Subclasses name their `kind` and pass their arguments up, which makes them storable."""

    kind: ClassVar[str]
    classifier: nn.Linear | None  # logits = classifier(embedding), where that is known
    learns_embedding: ClassVar[bool] = False  # False if the embedding is the features themselves

    def __init_subclass__(cls) -> None:
        HEADS.add(cls.kind, cls)

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.arguments = arguments

    def embed(self, features: Tensor) -> Tensor:
        return features

    def forward(self, features: Tensor) -> Outputs:
        assert self.classifier is not None
        embedding = self.embed(features)
        return Outputs(embedding, self.classifier(embedding), features)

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


class MlpHead(Head):
    """A ReLU layer beside the standardised features. The classifier reads both."""

    kind = "mlp"
    learns_embedding = True
    classifier: nn.Linear
    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, classes: int, hidden: int = 256) -> None:
        super().__init__(width=width, classes=classes, hidden=hidden)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.hidden = nn.Linear(width, hidden)
        self.classifier = nn.Linear(width + hidden, classes)

    @classmethod
    @torch.no_grad()
    def around(cls, linear: nn.Linear, features: Tensor) -> "MlpHead":
        """Return a head for `features` that starts with exactly the logits of `linear`."""
        head = cls(linear.in_features, linear.out_features).to(features.device)
        head.centre.copy_(features.mean(dim=0))
        head.spread.copy_((features - head.centre).square().mean().sqrt().clamp_min(1e-12))
        head.classifier.weight.zero_()[:, : linear.in_features] = linear.weight * head.spread
        head.classifier.bias.copy_(linear(head.centre))
        return head

    def embed(self, features: Tensor) -> Tensor:
        standard = (features - self.centre) / self.spread
        return torch.cat([standard, self.hidden(standard).relu()], dim=1)


class NdccHead(Head):
    """Embeds on a sphere, where class k is the Gaussian N(`means[k]`, diag(`variances`)).

    Strategy 1 has one variance, and strategy 2 one for each dimension. An `adapter` is a linear
    layer that lets the embedding move although the encoder is frozen.
    """

    kind = "ndcc"
    learns_embedding = True
    classifier: nn.Linear

    def __init__(
        self, width: int, classes: int, radius: float, strategy: int = 2, adapter: bool = False
    ) -> None:
        super().__init__(
            width=width, classes=classes, radius=radius, strategy=strategy, adapter=adapter
        )
        self.adapter = nn.Linear(width, width) if adapter else nn.Identity()
        self.classifier = nn.Linear(width, classes)
        self.sigma = nn.Parameter(torch.ones(()))
        self.delta = nn.Parameter(torch.zeros(width), requires_grad=strategy == 2)

    @property
    def variances(self) -> Tensor:
        """One for each dimension, shared by all classes."""
        return (self.sigma + self.delta).square().clamp_min(1e-6)

    @property
    def means(self) -> Tensor:
        """Classes x dimensions."""
        return self.classifier.weight * self.variances

    def embed(self, features: Tensor) -> Tensor:
        return self.arguments["radius"] * F.normalize(self.adapter(features), dim=1)


def restore_head(description: dict[str, Any], tensors: Tensors) -> Head:
    head = HEADS[description["kind"]](**description["arguments"])
    head.load_state_dict(tensors)
    return head.eval()
