"""Whether to look for new kinds of things, for flaws in known things, or for both.

The reference decides by two rehearsals. Some of its images get a thin scratch: if the scratch is
lost in their natural variety, as in snapshots, looking for flaws would only cost false alarms.
If it stands out, each image's class is hidden, to see whether patches notice a new kind too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
import xxhash
from PIL import Image, ImageDraw

from ood_engine.calibration.patch_bank import BANK_SIZE, Bank, patches_of
from ood_engine.common.aims import METHOD_FOR, check_aim
from ood_engine.common.progress import Progress
from ood_engine.data import content
from ood_engine.data.items import Item
from ood_engine.data.sampling import steady_sample
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode_stream
from ood_engine.models.model import Model
from ood_engine.models.patch_encoder import PatchEncoder
from ood_engine.models.preprocessing import SMALL_IMAGE, Preprocessing
from ood_engine.scorers.patches import why_no_patches
from ood_engine.stats.metrics import auroc

_IMAGES, _SCRATCHED, _FEWEST = 128, 32, 4
_LOOK_ALIKES = 0.08  # the share of the images, the nearest to one, that may not judge it
_LOST, _CLEAR = 0.75, 0.9  # AUROC; between the two, a rehearsal leaves doubt
_SCRATCH_LENGTH, _SCRATCH_WIDTH, _SCRATCH_CONTRAST = 0.1, 0.01, 80  # of the side; grey levels
_STAGE = "Choosing what to look for"


class Aim(NamedTuple):
    """What a detector looks for, and why."""

    looking_for: str  # kinds, flaws or both
    reason: str

    @property
    def method(self) -> str:
        return METHOD_FOR[self.looking_for]

    def explain(self) -> str:
        what = {
            "kinds": "new kinds of things",
            "flaws": "flaws in known things",
            "both": "both new kinds of things and flaws",
        }
        return f"Looking for {what[self.looking_for]}, {self.reason}."


def choose_aim(looking_for: str, model: Model, items: Sequence[Item], progress: Progress) -> Aim:
    """Return what was asked for or, for `auto`, what suits the model and the reference `items`."""
    if check_aim(looking_for) != "auto":
        return Aim(looking_for, "as asked")
    if model.head is not None and not model.probed:
        return Aim("kinds", "since the model is a classifier of kinds")
    if why := why_no_patches(model.encoder):
        return Aim("kinds", f"since {why}")
    base = model.encoder.for_images()
    if base.preprocessing.size <= SMALL_IMAGE:
        return Aim("kinds", "since the model's input is too small to show small flaws")
    encoder = PatchEncoder.of(base)
    sample = [items[row] for row in steady_sample(items, _IMAGES)]
    batches = encode_stream(encoder, sample, progress, _STAGE)
    images = Encoded.join([batch.without_local() for batch in batches]).distinct()
    if len(images.items) < _FEWEST:
        return Aim("kinds", "since the reference is too small to rehearse on")
    scratches, hidden_class = _rehearse(encoder, images, progress)
    if scratches < _LOST:
        return Aim("kinds", "since the reference varies so much that a test scratch is lost in it")
    if scratches < _CLEAR:
        return Aim("both", "since a test scratch stands out in only some reference images")
    if hidden_class < _CLEAR:
        return Aim("both", "since a test scratch stands out, but patches alone miss a hidden class")
    return Aim("flaws", "since the reference is so uniform that a test scratch stands out")


def _rehearse(encoder: PatchEncoder, images: Encoded, progress: Progress) -> tuple[float, float]:
    """Return the AUROC of patches on scratched images, and on images whose class is hidden."""
    items, everyone = images.items, np.arange(len(images.items))
    bank = Bank.of(patches_of(encoder, items, everyone, progress, _STAGE), len(items), BANK_SIZE)
    points = F.normalize(torch.as_tensor(images.features), dim=1)
    ranked = (points @ points.T).fill_diagonal_(2).argsort(dim=1, descending=True).numpy()
    unlike = ranked[:, math.ceil(_LOOK_ALIKES * len(items)) :]
    labels = np.array([item.label or "" for item in items])
    rows = steady_sample(items, _SCRATCHED)
    good, hidden = np.transpose(
        [
            bank.scores(patches, unlike[row], everyone[labels != labels[row]])
            for row, _, patches in patches_of(encoder, items, rows, progress, _STAGE)
        ]
    )
    marked = list(items)
    for row in rows:
        pixels = scratched(items[row], encoder.preprocessing, images.digests[row])
        marked[row] = Item("scratched", kind="memory", data=pixels)
    uncropped = PatchEncoder(encoder.base.uncropped(), encoder.layers, encoder.feature_count)
    flawed = [
        bank.scores(patches, unlike[row])[0]
        for row, _, patches in patches_of(uncropped, marked, rows, progress, _STAGE)
    ]
    return auroc(good, flawed), auroc(good, hidden) if len(set(labels)) > 1 else 1.0


def scratched(item: Item, preprocessing: Preprocessing, seed: str) -> np.ndarray:
    """Return the network's view of an image, with a thin line across a spot near its middle."""
    image = content.picture(item, preprocessing.shorter_side, preprocessing.white)
    pixels = preprocessing.pixels(content.load(item)).astype(np.float32)
    rng = np.random.default_rng(xxhash.xxh3_64_intdigest(seed.encode()))
    # Drawn no sharper than the image is: on an enlarged one, any crisp line would stand out.
    size = np.minimum(image.size, pixels.shape[1::-1])
    side, angle = math.sqrt(size.prod()), rng.uniform(0, math.pi)
    centre = rng.uniform(0.25, 0.75, 2) * size
    reach = _SCRATCH_LENGTH * side / 2 * np.array([math.cos(angle), math.sin(angle)])
    line = Image.new("F", tuple(size.tolist()))
    width = max(1, round(_SCRATCH_WIDTH * side))
    ImageDraw.Draw(line).line([*(centre - reach), *(centre + reach)], 1, width)
    strength = np.asarray(line.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR))[..., None]
    is_bright = (pixels * strength).mean() > 100 * strength.mean()
    pixels += strength * (-_SCRATCH_CONTRAST if is_bright else _SCRATCH_CONTRAST)
    return pixels.clip(0, 255).round().astype(np.uint8)
