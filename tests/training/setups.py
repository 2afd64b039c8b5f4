"""Small models with examples to train them on."""

import dataclasses

import numpy as np
import torch

from ood_engine.common.device import default_device
from ood_engine.models.encoder import PassThrough
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing, as_batch
from ood_engine.models.probe import fit_probe
from ood_engine.training.recipes.base import Examples
from ood_engine.training.scratch import untrained
from tests import samples


def on_features(seed=0):
    """Three classes; the outliers are two further ones."""
    drawn = samples.clusters([60] * 5, seed=seed)
    features, labels = (torch.as_tensor(part, device=default_device()) for part in drawn)
    known = labels < 3
    head = fit_probe(features[known], labels[known], 3)
    model = Model("rows", PassThrough(16), head, ("a", "b", "c"))
    return model, Examples(features[known], labels[known], features[known], features[~known])


def on_pixels(each=16):
    """A tiny network with BatchNorm, and 16 px discs."""
    rng = np.random.default_rng(0)

    def discs(colours):
        images = [np.asarray(samples.disc(c, rng, 16)) for c in colours for _ in range(each)]
        return as_batch(images, default_device())

    pixels, outliers = discs(samples.KNOWN.values()), discs(samples.NOVEL.values())
    labels = torch.arange(3, device=default_device()).repeat_interleave(each)
    model = untrained(samples.KNOWN, "small-convnet", Preprocessing(16), width=4, features=16)
    features = model.encoder(pixels)
    model = dataclasses.replace(model, head=fit_probe(features, labels, 3), notes={})
    return model, Examples(features, labels, pixels, outliers)


def same_weights(one, other, **tolerance):
    tolerance = tolerance or {"rtol": 0, "atol": 0}
    torch.testing.assert_close(one.tensors(), other.tensors(), **tolerance)
