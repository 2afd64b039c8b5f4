"""Small flaws: how far an image's worst patches lie from a bank of reference patches.

As in AnomalyDINO (Damm et al., 2025), the score is the mean cosine distance of the worst 1% of
the patches. A blank frame can match the bank everywhere, so `auto` keeps a share of the false
alarms and judges the picture as a whole. `calibration/flaws.py` fits these scorers.
"""

import dataclasses
import math
from typing import ClassVar, Self

import torch
from torch import Tensor

from ood_engine.common import text
from ood_engine.common.device import precise
from ood_engine.models.encoder import Encoder
from ood_engine.models.heads import Outputs
from ood_engine.models.patch_encoder import DistanceEncoder, PatchEncoder
from ood_engine.models.patch_layers import NoPatches, PatchLayers
from ood_engine.scorers.base import Need, Scorer
from ood_engine.scorers.surprise import SHARES, knots_of, surprise
from ood_engine.storage import bundle
from ood_engine.storage.bundle import Tensors

_WORST = 0.01
_OUTLINE_KNOT = SHARES.index(0.05)
IMAGES = Need(lambda _: False, "it needs images, and a network with a grid of local features")


class Patches(Scorer):
    name = "patches"
    title = "Patches (small flaws)"
    paper = "Roth et al., CVPR 2022; Damm et al., WACV 2025"
    summary = "Unusual when some small part of it is like no part of any reference image."
    needs = (IMAGES,)
    candidate = False
    costly = True
    uses_patches = True
    share_for_kinds: ClassVar[float] = 0.1  # of the false alarms

    _whole: Scorer | None = None
    _encoder: DistanceEncoder | None = None

    @classmethod
    def of(cls, encoder: PatchEncoder, bank: Tensor, whole: Scorer, known: Tensor) -> Self:
        """Make one from its parts. `known` has two rows of held-out scores: by `worst_patches`,
        and by the scorer of `whole` images."""
        scorer = cls()
        scorer.settings = {
            "layers": dataclasses.asdict(encoder.layers),
            "feature_count": encoder.feature_count,
            "share_for_kinds": cls.share_for_kinds,
            "whole": whole.describe(),
        }
        knots = torch.stack([knots_of(scores) for scores in known]).to(bank.device)
        scorer.state = {"bank": bank.half(), "knots": knots} | bundle.nest("whole", whole.state)
        return scorer

    @property
    def outline_level(self) -> float:
        """The distance that the worst patches of 1 good image in 20 reach."""
        return float(self.state["knots"][0, _OUTLINE_KNOT])

    def encoder(self, base: Encoder) -> DistanceEncoder:
        if self._encoder is None or self._encoder.patches.base is not base:
            layers, count = PatchLayers(**self.settings["layers"]), self.settings["feature_count"]
            patches = PatchEncoder(base.for_images("Looking for flaws"), layers, count)
            self._encoder = DistanceEncoder(patches, self.state["bank"])
        return self._encoder

    def score(self, outputs: Outputs) -> Tensor:
        assert outputs.local is not None, "encode with `scorer.encoder(model.encoder)`"
        if self._whole is None:
            state: Tensors = bundle.unnest("whole", self.state)
            self._whole = Scorer.restore(self.settings["whole"], state)
        return self.combine(precise(worst_patches(outputs.local)), self._whole(outputs))

    def combine(self, by_patches: Tensor, by_whole: Tensor) -> Tensor:
        """Return the larger of the two surprises, each marked down by its share."""
        knots, share = self.state["knots"], self.settings["share_for_kinds"]
        flaws = surprise(by_patches, knots[0]) + math.log(1 - share)
        return flaws.maximum(surprise(by_whole, knots[1]) + math.log(share))

    def explain(self) -> str:
        return (
            f"Compares each part of an image with {len(self.state['bank']):,} reference patches, "
            f"and keeps {text.percent(self.settings['share_for_kinds'])} of the false alarms for "
            "judging the picture as a whole."
        )


class KindsAndFlaws(Patches):
    name = "both"
    title = "New kinds and small flaws"
    paper = ""
    summary = "Unusual by the automatic method or by its patches, which share the false alarms."
    share_for_kinds = 0.5


def why_no_patches(encoder: Encoder) -> str | None:
    """Return why `encoder` cannot look for flaws, if it cannot."""
    if not encoder.takes_images:
        return "precomputed features have no patches"
    try:
        PatchEncoder.of(encoder.for_images())
    except NoPatches:
        return "this network has no grid of local features"
    return None


def worst_patches(distances: Tensor) -> Tensor:
    """Return each image's mean over the worst 1% of its rows x columns of patch distances."""
    cells = distances.flatten(1)
    return cells.topk(max(1, round(_WORST * cells.shape[1]))).values.mean(dim=1)
