"""Scores of different methods on one scale: the surprise, about -ln p among known images.

Taking the larger of two surprises, each marked down by the log of its share of the false alarms,
is a weighted Bonferroni test. Neither method can then blind the other.
"""

import torch
from torch import Tensor

SHARES = (1.0, 0.5, 0.25, 0.1, 0.05, 0.02, 0.005)  # of known images that score above each knot
_TAIL = 3  # the knot from which the slope beyond the last is measured


def knots_of(known: Tensor) -> Tensor:
    """Return quantiles of held-out known scores, moved apart where scores tie."""
    knots = known.quantile(1 - known.new_tensor(SHARES))
    gaps = knots.diff().clamp_min(0.01 * float(known.std(correction=0)) + 1e-6)
    return torch.cat([knots[:1], knots[0] + gaps.cumsum(dim=0)]).float()


def surprise(scores: Tensor, knots: Tensor) -> Tensor:
    """Interpolate between the knots, and go on beyond the last, where p-values would all tie."""
    knots = knots.to(scores)
    levels = -scores.new_tensor(SHARES).log()
    within = ((scores[:, None] - knots[:-1]) / knots.diff()).clamp(0, 1) @ levels.diff()
    slope = (levels[-1] - levels[_TAIL]) / (knots[-1] - knots[_TAIL])
    return within + slope * (scores - knots[-1]).relu()
