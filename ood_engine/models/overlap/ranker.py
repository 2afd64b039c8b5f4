"""A network with the scoring layer that its loss needs."""

import torch
from torch import Tensor, nn

from ood_engine.models.overlap import rivals
from ood_engine.models.overlap.loss import overlap_loss
from ood_engine.models.overlap.networks import BODIES
from ood_engine.models.overlap.settings import Settings

_ROWS_AT_ONCE = 4096


class Ranker(nn.Module):
    """Gives each row a score: the higher, the more like the anomalies."""

    def __init__(self, inputs: int, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.body, width = BODIES[settings.network](inputs)
        self.last = nn.Linear(width, 2 if settings.loss == "ordinal" else 1)
        # Overlap loss is least when all scores are the same, so their spread is held at 1.
        overlap = settings.loss == "overlap"
        self.normalise = nn.BatchNorm1d(1, affine=False) if overlap else nn.Identity()

    def forward(self, rows: Tensor) -> Tensor:
        return self.normalise(self.last(self.body(rows)))

    def loss(self, unlabelled: Tensor, anomalies: Tensor) -> Tensor:
        """Return the loss on two groups of the same size, which share one forward pass."""
        plain, odd = self(torch.cat([unlabelled, anomalies])).chunk(2)
        if self.settings.loss == "ordinal":
            # A linear layer on two joined embeddings is the sum of a term for each.
            half = len(odd) // 2
            return rivals.ordinal(
                both=odd[:half, 0] + odd[half:, 1],
                one=odd[half:, 0] + plain[half:, 1],
                neither=plain[:, 0] + plain[:, 1].roll(1),
            )
        if self.settings.loss == "overlap":
            bandwidth = self.settings.bandwidth
            return overlap_loss(plain[:, 0], odd[:, 0], bandwidth, torch.default_generator)
        return getattr(rivals, self.settings.loss)(plain[:, 0], odd[:, 0])

    @torch.no_grad()
    def score(self, rows: Tensor) -> Tensor:
        """Return a score for each row.

        The ordinal loss scores pairs, but a fixed partner adds the same to every row, so none is
        used.
        """
        scores = torch.cat([self(chunk).sum(dim=1) for chunk in rows.split(_ROWS_AT_ONCE)])
        return scores.abs() if self.settings.loss in ("minus", "inverse") else scores
