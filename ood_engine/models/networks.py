"""Networks that neither timm nor torchvision has. Each maps images to features."""

from collections.abc import Callable

from torch import nn


def small_convnet(channels: int = 1, width: int = 16, features: int = 128) -> nn.Module:
    """The demo's ReLU network for 28 px images, small enough to fine-tune on a CPU."""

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


NETWORKS: dict[str, Callable[..., nn.Module]] = {"small-convnet": small_convnet}
