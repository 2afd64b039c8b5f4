"""The head that is fitted to the reference classes: multinomial logistic regression."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from ood_engine.common.progress import Progress, silent
from ood_engine.models.heads import LinearHead

# On the mean loss, so that logits keep their scale between a fold and the whole reference.
PENALTY = 3e-3
# This share of the penalty falls on directions in which a class varies, such as its background.
_WITHIN_SHARE = 0.2
_STEPS = 60
_MEMORY = 8
# A guess at p (1 - p), the curvature of the loss in one logit, and at its sum over all classes.
_CURVATURE, _CURVATURE_OF_ALL = 0.02, 0.7
_SLOW = 1e9  # multiplications in one step
_LOGITS_AT_ONCE = 1 << 20  # these stay in the processor's cache
# Its threads would spin against PyTorch's.
_SCIPY_BLAS = ThreadpoolController().select(internal_api="openblas")


@torch.no_grad()
def fit_probe(
    features: Tensor, labels: Tensor, classes: int, progress: Progress = silent
) -> LinearHead:
    """Fit the head. `progress` hears of each step only if the steps are slow."""
    centre = features.mean(dim=0)
    centred = features - centre
    spread = centred.square().mean().sqrt().clamp_min(1e-12)
    inputs = F.pad(centred.div_(spread), (0, 1), value=1.0)
    weight = _minimise(
        inputs, labels, classes, progress if inputs.numel() * classes > _SLOW else silent
    )
    weight -= weight.mean(dim=0)  # as it is at the optimum, but for rounding
    scaled = weight[:, :-1] / spread
    return LinearHead.of(scaled, weight[:, -1] - scaled @ centre)


def _minimise(inputs: Tensor, labels: Tensor, classes: int, progress: Progress) -> Tensor:
    """Run L-BFGS, in coordinates where the loss is nearly round and so needs few steps."""
    moment = inputs.T @ inputs / len(inputs)
    sums = inputs.new_zeros(classes, inputs.shape[1]).index_add_(0, labels, inputs)
    sizes = labels.bincount(minlength=classes).clamp_min(1)
    within = moment - (sums.T / sizes) @ sums / len(inputs)
    within /= within.diagonal().mean().clamp_min(0.01)
    identity = torch.eye(len(moment), device=inputs.device)
    penalty = PENALTY * torch.lerp(identity, within, _WITHIN_SHARE)
    root = torch.linalg.cholesky(min(_CURVATURE, _CURVATURE_OF_ALL / classes) * moment + penalty)
    to_weight = torch.linalg.solve_triangular(root, identity, upper=False)

    steps = itertools.count()

    def weight_of(flat: np.ndarray) -> Tensor:
        return torch.from_numpy(flat).to(inputs).view(classes, -1) @ to_weight

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        progress("Fitting the classifier", min(next(steps), _STEPS), _STEPS)
        weight = weight_of(flat)
        loss, gradient = inputs.new_zeros(()), -sums
        step = max(1, _LOGITS_AT_ONCE // classes)
        for part, true in zip(inputs.split(step), labels.split(step), strict=True):
            logits = weight @ part.T
            logits -= logits.amax(dim=0)
            loss -= logits.gather(0, true[None]).sum()
            # Denormal probabilities would make the product many times slower.
            odds = logits.clamp_min_(-30).exp_()
            total = odds.sum(dim=0)
            loss += total.log().sum()
            gradient.addmm_(odds.div_(total), part)
        pull = weight @ penalty
        loss = loss / len(inputs) + (pull * weight).sum() / 2
        gradient = (gradient / len(inputs) + pull) @ to_weight.T
        return float(loss), gradient.flatten().cpu().double().numpy()

    start = np.zeros(classes * inputs.shape[1])
    options = {"maxiter": _STEPS, "maxcor": _MEMORY, "ftol": 1e-6}
    with _SCIPY_BLAS.limit(limits=1):
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return weight_of(found.x)
