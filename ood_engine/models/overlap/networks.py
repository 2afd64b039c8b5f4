"""The paper's four networks. Each turns a row into an embedding, which one layer then scores."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def _mlp(inputs: int) -> tuple[nn.Module, int]:
    return nn.Sequential(nn.Linear(inputs, 100), nn.ReLU(), nn.Linear(100, 20), nn.ReLU()), 20


class _AutoEncoder(nn.Module):
    """FEAWAD's: the code, and the direction and size of the error. No loss asks it to be small."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(*_layer(inputs, 128), *_layer(128, 64))
        self.decoder = nn.Sequential(*_layer(64, 128), *_layer(128, inputs))
        self.wide, self.narrow = _layer(64 + inputs + 1, 256), _layer(256 + 1, 32)

    def forward(self, rows: Tensor) -> Tensor:
        code = self.encoder(rows)
        residual = self.decoder(code) - rows
        error = residual.norm(dim=1, keepdim=True)
        wide = self.wide(torch.cat([code, residual / error.clamp_min(1e-8), error], dim=1))
        return torch.cat([self.narrow(torch.cat([wide, error], dim=1)), error], dim=1)


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


def _resnet(inputs: int) -> tuple[nn.Module, int]:
    from rtdl_revisiting_models import ResNet

    blocks = ResNet(
        d_in=inputs,
        d_out=None,
        n_blocks=2,
        d_block=128,
        d_hidden=256,
        d_hidden_multiplier=None,
        dropout1=0.2,
        dropout2=0.0,
    )
    return nn.Sequential(blocks, nn.BatchNorm1d(128), nn.ReLU()), 128


class _Transformer(nn.Module):
    def __init__(self, inputs: int) -> None:
        from rtdl_revisiting_models import FTTransformer

        super().__init__()
        sizes = FTTransformer.get_default_kwargs(n_blocks=3)
        self.blocks = FTTransformer(
            n_cont_features=inputs, cat_cardinalities=[], d_out=None, **sizes
        )
        self.end = nn.Sequential(nn.LayerNorm(192), nn.ReLU())

    def forward(self, rows: Tensor) -> Tensor:
        return self.end(self.blocks(rows, None))


# From the number of inputs to a network and the width of its embedding.
BODIES: dict[str, Callable[[int], tuple[nn.Module, int]]] = {
    "mlp": _mlp,
    "autoencoder": lambda inputs: (_AutoEncoder(inputs), 33),
    "resnet": _resnet,
    "ft-transformer": lambda inputs: (_Transformer(inputs), 192),
}
