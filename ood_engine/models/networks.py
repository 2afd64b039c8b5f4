"""Networks that neither timm nor torchvision has. Each maps images to features."""

from collections.abc import Callable

from torch import Tensor, nn


def small_convnet(channels: int = 1, width: int = 16, features: int = 128) -> nn.Module:
    """Return the demo's ReLU network for 28 px images, small enough to fine-tune on a CPU."""

    def block(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    return nn.Sequential(
        nn.Sequential(*block(channels, width, 1)),
        nn.Sequential(*block(width, 2 * width, 2)),
        nn.Sequential(*block(2 * width, 4 * width, 2)),
        nn.Sequential(*block(4 * width, features, 2)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


class _WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )
        reshapes = inputs != outputs or stride > 1
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if reshapes else None

    def forward(self, inputs: Tensor) -> Tensor:
        activated = self.activate(inputs)
        return self.residual(activated) + (self.shortcut(activated) if self.shortcut else inputs)


def wide_resnet(depth: int = 16, widen: int = 4, channels: int = 3) -> nn.Module:
    """WRN-depth-widen (Zagoruyko and Komodakis, 2016) for 32 px images: 64 x widen features."""
    layers: list[nn.Module] = [nn.Conv2d(channels, 16, 3, padding=1, bias=False)]
    width = 16
    for stage in range(3):
        for block in range((depth - 4) // 6):
            stride = 2 if stage and not block else 1
            layers.append(_WideBlock(width, width := 16 * widen * 2**stage, stride))
    pooling = [nn.BatchNorm2d(width), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, *pooling)


NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "small-convnet": small_convnet,
    "wide-resnet": wide_resnet,
}
