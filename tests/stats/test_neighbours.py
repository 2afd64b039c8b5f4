import pytest
import torch
import torch.nn.functional as F
from sklearn.neighbors import NearestNeighbors

from ood_engine.stats import neighbours


@pytest.mark.parametrize("spread", [1.0, 0.01], ids=["apart", "close together"])
@pytest.mark.parametrize("k", [1, 7])
def test_neighbours_are_exact(spread, k):
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(5, 24, generator=generator).repeat(441, 1)
    points = F.normalize(centres + spread * torch.randn(2205, 24, generator=generator), dim=1)
    queries, bank = points[:100], points[100:]
    distances, _ = NearestNeighbors(n_neighbors=k).fit(bank.double()).kneighbors(queries.double())
    expected = torch.tensor(1 - distances**2 / 2).float()
    similarities, rows = neighbours.nearest(queries, bank, k)
    torch.testing.assert_close(similarities, expected, atol=1e-6, rtol=0)
    torch.testing.assert_close((bank[rows] * queries[:, None]).sum(dim=2), expected)
