"""An encoder that also gives the logits of each image after ODIN's small change to its pixels."""

import json
from functools import cached_property

import numpy as np
import torch
import xxhash
from torch import Tensor

from ood_engine.errors import UserError
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.heads import Head


class NudgingEncoder(ImageEncoder):
    """Gives the features of `base`, and as `Encoded.local` the logits of the nudged image.

    Every pixel moves by `step`, on a scale of 0 to 1, in the direction that makes `head` surer of
    its best class at this `temperature`.
    """

    def __init__(self, base: ImageEncoder, head: Head, temperature: float, step: float) -> None:
        super().__init__(base.architecture, base.network, base.preprocessing, base.device)
        self.base, self.head, self.temperature, self.step = base, head, temperature, step

    @cached_property
    def key(self) -> str:
        settings = [self.base.key, self.head.describe(), self.temperature, self.step]
        hasher = xxhash.xxh3_128(json.dumps(settings).encode())
        for tensor in self.head.state_dict().values():
            hasher.update(tensor.cpu().numpy().tobytes())
        return hasher.hexdigest()

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features, logits = np.hsplit(rows, [-self.head.arguments["classes"]])
        return features.copy(), logits.copy()

    def _forward(self, pixels: Tensor) -> Tensor:
        features, images = self.base(pixels), pixels.float()
        with self.base.lock:  # hooks on the shared network must not see these passes
            with torch.enable_grad():
                logits = self._logits(images := images.clone().requires_grad_())
                if not logits.requires_grad:
                    raise UserError("ODIN needs gradients, and this network gives none.")
                sureness = (logits / self.temperature).log_softmax(dim=1).amax(dim=1).sum()
                (gradient,) = torch.autograd.grad(sureness, images)
            nudged = self._logits(images.detach() + 255 * self.step * gradient.sign())
        return torch.cat([features, nudged], dim=1)

    def _logits(self, images: Tensor) -> Tensor:
        """Run the plain network in float32, since rounding would drown a third of a grey level."""
        inputs = self.preprocessing.normalise(images).contiguous()
        return self.head(self.network(inputs).flatten(1).float()).logits
