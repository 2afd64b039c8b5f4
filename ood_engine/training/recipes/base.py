"""What every recipe has in common."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ood_engine.common.options import Option
from ood_engine.common.registry import Registry
from ood_engine.models.heads import Head, LinearHead, MlpHead
from ood_engine.models.probe import fit_probe
from ood_engine.training.learner import Learner
from ood_engine.training.loop import descend

RECIPES: Registry["Recipe"] = Registry("recipe")
Terms = dict[str, Tensor]
CLIP = 1.0  # on the gradient's norm, so that one learning rate suits any logit scale


class Examples(NamedTuple):
    """What is trained on, on the model's device."""

    features: Tensor  # of the known images, under the model that training starts from
    labels: Tensor
    # `features` again, the images as N x C x H x W of uint8, or the frozen blocks' output.
    inputs: Tensor
    outliers: Tensor  # of the same kind as `inputs`; empty if the recipe needs none


class Batch(NamedTuple):
    known: Tensor
    labels: Tensor
    outliers: Tensor


Update = Callable[[torch.optim.Optimizer, Batch], Terms]


class Recipe(nn.Module):
    """A loss for the training loop.

    A subclass describes itself and implements `terms`. Defining it registers it under its `name`,
    and its state is checkpointed with the model's.

    Example:
        >>> class Quiet(Recipe):
        ...     name, title, short, paper = "quiet", "Quiet on outliers", "Quiet", ""
        ...     summary = "Draws the logits of outliers towards zero."
        ...     method = "maxlogit"
        ...
        ...     def terms(self, batch):
        ...         known, outliers = self.logits(batch.known, batch.outliers)
        ...         loss = torch.nn.functional.cross_entropy(known, batch.labels)
        ...         return {"classification": loss, "outliers": outliers.square().mean()}
        >>> train("reference/", recipe="quiet")
    """

    name: ClassVar[str]
    title: ClassVar[str]
    short: ClassVar[str]  # names the model that it makes
    paper: ClassVar[str]
    summary: ClassVar[str]
    method: ClassVar[str | None]  # the scorer that it trains for
    options: ClassVar[dict[str, Option]] = {}
    needs_outliers: ClassVar[bool] = True
    freezes_norm: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        RECIPES.add(cls.name, cls)

    def __init__(self, learner: Learner, examples: Examples, settings: dict[str, Any]) -> None:
        super().__init__()
        self.learner = learner
        with torch.no_grad():
            followed = self.follow(learner.head(examples.features).logits)
        self.settings = settings | {n: v for n, v in followed.items() if settings[n] is None}

    @classmethod
    def head_for(cls, head: Head, examples: Examples, depth: str, settings: dict[str, Any]) -> Head:
        """The head to train. It starts with the logits of `head`, where their weights are known."""
        if not isinstance(head, LinearHead | MlpHead):
            head = fit_probe(examples.features, examples.labels, head.arguments["classes"])
        if depth == "head" and isinstance(head, LinearHead):
            return MlpHead.around(head.classifier, examples.features)
        return head

    def follow(self, logits: Tensor) -> dict[str, float]:
        """The options that follow the model, from its `logits` on known images."""
        return {}

    def terms(self, batch: Batch) -> Terms:
        """The weighted terms of the loss, by the names that users see."""
        raise NotImplementedError

    def update_for(self, epoch: int, epochs: int) -> Update:
        return self.update

    def update(self, optimiser: torch.optim.Optimizer, batch: Batch) -> Terms:
        terms = self.terms(batch)
        descend(optimiser, torch.stack(list(terms.values())).sum(), CLIP)
        return terms

    def logits(self, known: Tensor, outliers: Tensor) -> tuple[Tensor, Tensor]:
        """In one pass, or BatchNorm would tell the two apart by their batch's statistics."""
        logits = self.learner(torch.cat([known, outliers])).logits
        return logits[: len(known)], logits[len(known) :]


def classification(logits: Tensor, batch: Batch) -> Terms:
    return {"classification": F.cross_entropy(logits, batch.labels)}
