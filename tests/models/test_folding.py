import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
import torchvision
from torch import nn

from ood_engine.models.folding import fold_batch_norms


class Unfoldable(nn.Module):
    """One convolution's output is also a shortcut, and another convolution runs twice."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(3, 3, 1) for _ in range(3))
        self.norms = nn.ModuleList(nn.BatchNorm2d(3) for _ in range(3))

    def forward(self, inputs):
        shortcut = self.convs[0](inputs)
        inputs = torch.cat([self.norms[0](shortcut), shortcut])
        inputs = self.convs[1](self.norms[1](self.convs[1](inputs)))
        return self.norms[2](self.convs[2](inputs).relu_())


def norms_in(network):
    return sum(isinstance(module, nn.BatchNorm2d) for module in network.modules())


@pytest.mark.parametrize(
    ("make", "kept"),
    [
        (lambda: timm.create_model("test_resnet"), 0),
        (lambda: torchvision.models.DenseNet(4, (2, 2), 8), 6),  # those after a concatenation
        (Unfoldable, 3),
    ],
)
@torch.no_grad()
def test_folding_keeps_the_output(make, kept):
    torch.manual_seed(0)
    network, inputs = make(), torch.randn(4, 3, 32, 32)
    network(3 * inputs + 1)  # gives BatchNorm statistics worth folding
    folded = copy.deepcopy(network.eval())
    fold_batch_norms(folded, inputs[:1])
    assert norms_in(folded) == kept
    torch.testing.assert_close(folded(inputs), network(inputs), rtol=1e-4, atol=1e-4)


def test_another_thread_can_run_a_network_meanwhile():
    other, results = nn.Sequential(nn.Linear(2, 2)), []

    class Interrupted(nn.Sequential):
        def forward(self, inputs):
            with ThreadPoolExecutor(1) as pool:
                results.append(pool.submit(other, torch.ones(2)).result())
            return super().forward(inputs)

    network = Interrupted(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)).eval()
    fold_batch_norms(network, torch.ones(1, 3, 4, 4))
    assert norms_in(network) == 0
    assert [result.tolist() for result in results] == [other(torch.ones(2)).tolist()]
