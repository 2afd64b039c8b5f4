"""Several rankers that score as one."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from ood_engine.models.overlap.ranker import Ranker


class Committee(nn.Module):
    """The mean of its members' scores, each on the scale of its own unlabelled rows."""

    centres: Tensor
    spreads: Tensor

    def __init__(self, members: Sequence[Ranker]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.register_buffer("centres", torch.zeros(len(members)))
        self.register_buffer("spreads", torch.ones(len(members)))

    def each(self, rows: Tensor) -> Tensor:
        scores = torch.stack([cast(Ranker, member).score(rows) for member in self.members], dim=1)
        return (scores - self.centres) / self.spreads

    def forward(self, rows: Tensor) -> Tensor:
        return self.each(rows).mean(dim=1)
