"""Built-in networks with random weights, to be trained from scratch."""

from collections.abc import Sequence

import torch

from ood_engine.models.architectures import Architecture
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.heads import LinearHead
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.training.loop import seeded

WIDE_RESNET = "wide-resnet"
_FOR_32_PX = Preprocessing(32, mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25))


def untrained(
    classes: Sequence[str],
    name: str = WIDE_RESNET,
    preprocessing: Preprocessing = _FOR_32_PX,
    seed: int = 0,
    **options: int,
) -> Model:
    architecture = Architecture("builtin", name, {"channels": preprocessing.channels, **options})
    with seeded(seed):
        encoder = ImageEncoder(architecture, architecture.build(), preprocessing)
        trial = torch.zeros(1, *preprocessing.input_shape)
        head = LinearHead(encoder(trial).shape[1], len(classes))
    return Model(name, encoder, head.to(encoder.device), tuple(classes), notes={"untrained": True})
