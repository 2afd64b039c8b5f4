"""A model under DOE's weight perturbations, and the inputs that they stand for."""

import torch
from torch import Tensor

from ood_engine.common.progress import Progress, silent
from ood_engine.models.heads import Outputs
from ood_engine.models.model import Model
from ood_engine.storage.bundle import Tensors
from ood_engine.training.learner import Learner
from ood_engine.training.loop import seeded
from ood_engine.training.losses import uniformity_slope
from ood_engine.training.perturbation import as_long_as, matrices, perturbed

_SEARCH_STEPS = 40


class PerturbedModel:
    """`outliers` are pixels, or features if only the head is perturbed.

    `layers` is all, head, or the early or late half of the network.
    """

    def __init__(self, model: Model, outliers: Tensor, layers: str) -> None:
        assert model.head is not None
        self.outliers = outliers
        self.learner = Learner(model, model.head, "head" if outliers.ndim == 2 else "full")
        self.learner.dtype = torch.float32  # half precision would round small strengths away
        encoder = model.encoder
        self._batch = encoder.batch_size if encoder.takes_images else len(outliers)
        weights = matrices(self.learner)
        body = [name for name in weights if name.startswith("network.")]
        chosen = {
            "all": list(weights),
            "early": body[: -(-len(body) // 2)],
            "late": body[len(body) // 2 :],
            "head": [name for name in weights if name not in body],
        }
        self.weights = {name: weights[name] for name in chosen[layers]}

    def worst(self) -> Tensors:
        """Return the direction in which the regret rises fastest.

        The regret is the square of a mean that is never negative, so both rise together.
        """
        parameters = list(self.weights.values())
        sums = [torch.zeros_like(parameter) for parameter in parameters]
        for part in self.outliers.split(self._batch):
            slope = uniformity_slope(self.learner(part.float()).logits).sum()
            gradients = torch.autograd.grad(slope, parameters, materialize_grads=True)
            sums = [total + gradient for total, gradient in zip(sums, gradients, strict=True)]
        return as_long_as(self.weights, sums)

    def random(self) -> Tensors:
        with seeded(0):
            drawn = [torch.randn(w.shape).to(w.device) for w in self.weights.values()]
        return as_long_as(self.weights, drawn)

    @torch.no_grad()
    def outputs(self, direction: Tensors, strength: float) -> Outputs:
        parts = self.outliers.split(self._batch)
        each = [perturbed(self.learner, part.float(), direction, strength) for part in parts]
        return Outputs(torch.cat([o.embedding for o in each]), torch.cat([o.logits for o in each]))

    def equivalents(
        self,
        image: Tensor,
        direction: Tensors,
        strengths: list[float],
        progress: Progress = silent,
        stage: str = "",
    ) -> tuple[Tensor, Tensor]:
        """Find, for each strength, an image that the unchanged model answers as the perturbed
        model answers `image`. Also return the share of that change in the logits that it achieves.

        Gradient descent from `image`, within valid pixels, finds one near it. Polyak's step size
        needs no tuning, because the least possible miss is known to be zero.
        """
        start = image.float()[None]
        with torch.no_grad():
            targets = torch.cat(
                [perturbed(self.learner, start, direction, s).logits for s in strengths]
            )
            at_first = (self.learner(start).logits - targets).square().sum(dim=1)
        best, least = start.repeat(len(strengths), 1, 1, 1), at_first.clone()
        current = best.clone()
        for step in range(_SEARCH_STEPS):
            progress(stage, step, _SEARCH_STEPS)
            miss = (self.learner(current.requires_grad_()).logits - targets).square().sum(dim=1)
            (gradient,) = torch.autograd.grad(miss.sum(), current)
            current, miss = current.detach(), miss.detach()
            best[miss < least] = current[miss < least]
            least = torch.minimum(least, miss)
            gradient *= ~((current <= 0) & (gradient > 0) | (current >= 255) & (gradient < 0))
            size = miss / gradient.flatten(1).square().sum(dim=1).clamp_min(1e-30)
            current = (current - size.view(-1, 1, 1, 1) * gradient).clamp(0, 255)
        return best, 1 - (least / at_first.clamp_min(1e-30)).sqrt()
