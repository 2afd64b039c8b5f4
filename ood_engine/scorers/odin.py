"""ODIN: -max softmax(z(x') / T), where x' = x + step x sign(gradient of ln max softmax(z(x) / T)).

It needs the pixels and a backward pass, and so takes about four times as long as other scorers.
"""

import numpy as np
from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.options import Option
from ood_engine.errors import UserError
from ood_engine.models.encoder import Encoder
from ood_engine.models.extract import encode
from ood_engine.models.heads import Outputs, restore_head
from ood_engine.models.nudging_encoder import NudgingEncoder
from ood_engine.scorers.base import CLASSES, Need, Scorer
from ood_engine.scorers.held_out import Fold
from ood_engine.scorers.reference import Reference
from ood_engine.storage import bundle
from ood_engine.storage.bundle import Tensors

PIXELS = Need(
    lambda reference: bool(reference.held_out and reference.held_out.splits[0][0].images),
    "it needs images, and after a network is tuned on the whole reference, a calibration set",
)


class Odin(Scorer):
    name = "odin"
    title = "ODIN"
    paper = "Liang et al., ICLR 2018"
    summary = "Unusual when the classifier stays unsure even after the image is nudged to help it."
    options = {
        "temperature": Option(1000.0, "Higher values weigh all classes more evenly.", 0.01, 10_000),
        "step": Option(0.0014, "How far each pixel moves, where black to white is 1.", 0, 0.1),
    }
    needs = (CLASSES, PIXELS)
    candidate = False
    costly = True

    _encoder: NudgingEncoder | None = None

    def learn(self, reference: Reference) -> Tensors:
        self.settings["head"], self._encoder = reference.head.describe(), None
        return bundle.nest("head", {n: t.clone() for n, t in reference.head.state_dict().items()})

    def encoder(self, base: Encoder) -> NudgingEncoder:
        if self._encoder is None or self._encoder.base is not base:
            head = restore_head(self.settings["head"], bundle.unnest("head", self.state))
            temperature, step = (self.settings[name] for name in self.options)
            images = base.for_images(self.title)
            self._encoder = NudgingEncoder(images, head.to(base.device), temperature, step)
        return self._encoder

    def score(self, outputs: Outputs) -> Tensor:
        assert outputs.local is not None, "encode with `scorer.encoder(model.encoder)`"
        return -(precise(outputs.local) / self.settings["temperature"]).softmax(dim=1).amax(dim=1)

    def score_fold(self, fold: Fold) -> np.ndarray:
        assert fold.images
        base, items = fold.images
        encoded = encode(self.refit(fold.fitted_on).encoder(base), items)
        if encoded.failures:
            raise UserError("Some known images have changed since they were first read.")
        outputs = Outputs(fold.outputs.embedding, fold.outputs.logits)
        outputs.local = outputs.logits.new_tensor(encoded.local)
        return self(outputs).cpu().numpy()
