"""What every scorer has in common."""

import copy
import json
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.options import Option, check_options
from ood_engine.common.registry import Registry
from ood_engine.errors import UserError
from ood_engine.models.encoder import Encoder
from ood_engine.models.heads import Outputs
from ood_engine.scorers.held_out import Fold
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors

SCORERS: Registry["Scorer"] = Registry("method")


class Need(NamedTuple):
    met: Callable[[Reference], bool]
    otherwise: str


CLASSES = Need(lambda reference: reference.classes > 1, "it needs at least two classes")
LABELS = Need(lambda r: len(r.class_sizes) > 1, "it needs at least two classes in the reference")
WEIGHTS = Need(lambda r: r.head.classifier is not None, "it needs the classifier's weights")
RECTIFIED = Need(
    lambda reference: bool(reference.outputs.embedding.min() >= 0),
    "it needs features that are never negative, and this model's are signed",
)


class Scorer:
    """Fit on a reference, then score. Higher always means more unusual.

    A subclass describes itself, implements `score`, and keeps what `learn` finds in `state`.
    Defining it registers it under its `name`.

    Args:
        **chosen: Values for the numbers that the subclass lists in `options`.

    Example:
        >>> class Shortness(Scorer):
        ...     name, title, paper = "short", "Short embedding", ""
        ...     summary = "Unusual when the network responds weakly."
        ...
        ...     def score(self, outputs):
        ...         return -outputs.embedding.norm(dim=1)
        >>> Detector.fit("reference/", method="short")
    """

    name: ClassVar[str]
    title: ClassVar[str]
    paper: ClassVar[str]
    summary: ClassVar[str]
    options: ClassVar[dict[str, Option]] = {}
    needs: ClassVar[tuple[Need, ...]] = ()
    # Whether it is a single method that fits quickly from the reference alone.
    candidate: ClassVar[bool] = True
    # Whether it takes so long that the app fits it only on request.
    costly: ClassVar[bool] = False
    # Whether it needs the distances of patches as `Outputs.local`, and so has a heat map.
    uses_patches: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        SCORERS.add(cls.name, cls)

    def __init__(self, **chosen: Any) -> None:
        check_options(self.title, self.options, chosen)
        self.settings: dict[str, Any] = {n: o.default for n, o in self.options.items()} | chosen
        self.state: Tensors = {}

    @classmethod
    def why_not(cls, reference: Reference) -> str | None:
        """Return why this scorer does not suit the model and reference, or None if it does."""
        return next((need.otherwise for need in cls.needs if not need.met(reference)), None)

    def fit(self, reference: Reference) -> Self:
        if reason := self.why_not(reference):
            raise UserError(f"{self.title} does not suit here: {reason}.")
        with torch.no_grad():
            self.state = self.learn(reference)
        return self

    def refit(self, reference: Reference) -> Self:
        """Return a cached copy that has the same settings and is fitted on `reference`."""

        def fit_copy() -> Any:
            other = copy.copy(self)
            other.settings = dict(self.settings)
            with torch.no_grad():
                other.state = other.learn(reference)
            return other

        return reference.shared(json.dumps(self.describe()), fit_copy)

    @torch.no_grad()
    def __call__(self, outputs: Outputs) -> Tensor:
        """Return one float64 score for each row."""
        return outputs.shared(self, lambda: precise(self.score(outputs)))

    @property
    def outline_level(self) -> float:
        """If it `uses_patches`, the distance of a patch that is 1 in the heat map."""
        return 1.0

    def encoder(self, base: Encoder) -> Encoder:
        """Return the encoder that gives all that it needs: for most scorers, the model's own."""
        return base

    def learn(self, reference: Reference) -> Tensors:
        """Return the tensors that `score` needs, and fill in the settings that are None."""
        return {}

    def score(self, outputs: Outputs) -> Tensor:
        """Return a score for each image. Higher means more unusual."""
        raise NotImplementedError

    def score_fold(self, fold: Fold) -> np.ndarray:
        """Return the scores of a fold's held-out images, by a fit that has not seen them.

        A scorer may override this if it has a cheaper way than fitting afresh.
        """
        return self.refit(fold.fitted_on)(fold.outputs).cpu().numpy()

    def explain(self) -> str:
        """Return one plain sentence on this fitted scorer."""
        return self.summary

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "settings": self.settings}

    @staticmethod
    def restore(description: dict[str, Any], state: Tensors) -> "Scorer":
        scorer = SCORERS[description["name"]]()
        scorer.settings, scorer.state = dict(description["settings"]), state
        return scorer
