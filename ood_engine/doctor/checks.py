"""Compares what the default device computes with what the CPU does.

The checks use small networks with random weights and generated pictures, so they download nothing.
"""

import copy
import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ood_engine.common.device import choose_device
from ood_engine.common.progress import Progress, silent
from ood_engine.data.sources import open_images
from ood_engine.doctor.diagnosis import Check, Diagnosis
from ood_engine.errors import one_line
from ood_engine.models.architectures import Architecture
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing, as_batch
from ood_engine.models.probe import fit_probe
from ood_engine.models.runtime import FP32, Precision
from ood_engine.scorers import SCORERS, Reference
from ood_engine.training.loop import seeded
from ood_engine.training.recipes.base import Examples
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings

_CPU = torch.device("cpu")
_PREPROCESSING = Preprocessing(32)
_CONVNET = Architecture("builtin", "small-convnet", {"channels": 3, "width": 8, "features": 32})
_TRANSFORMER = Architecture(
    "timm", "vit_tiny_patch16_224", {"img_size": 32, "depth": 2, "num_classes": 0}
)
_CLASSES, _PICTURES = 3, 96


def diagnose(progress: Progress = silent) -> Diagnosis:
    """Compare the default device's features, scores and training with the CPU's, in seconds."""
    device, reason = choose_device()
    # The gaps allowed are well above half precision's rounding, and far below a wrong result.
    comparisons: list[tuple[str, Callable[[], float], float]] = [
        ("Features of a convolutional network", lambda: _feature_gap(_CONVNET, device), 0.03),
        ("Features of a transformer", lambda: _feature_gap(_TRANSFORMER, device), 0.03),
        ("Scores", lambda: _score_gap(device), 0.03),
        ("Training", lambda: _training_gap(device), 0.15),
    ]
    checks = []
    for done, (title, measure, allowed) in enumerate(comparisons):
        progress("Checking this computer", done, len(comparisons))
        try:
            gap = measure()
        except Exception as error:  # whatever a driver or library raises is the finding
            checks.append(Check(title, False, one_line(error)[:300]))
        else:
            detail = f"{gap:.2%} from the CPU's plain result; up to {allowed:.0%} is allowed"
            checks.append(Check(title, gap <= allowed, detail))
    return Diagnosis(str(device), reason, checks)


def _feature_gap(architecture: Architecture, device: torch.device) -> float:
    """Compare the whole fast path, from JPEG files on, with the network as it is written."""
    encoder, files = _encoder(architecture, device), _jpegs()
    found = encode(encoder, open_images(files).items, cached=False).features
    with torch.no_grad():
        expected = _network(architecture)(_PREPROCESSING.normalise(_pixels()))
    return _relative_gap(torch.from_numpy(found), expected)


def _score_gap(device: torch.device) -> float:
    """Fit every method on each device, and return the largest gap between their scores."""
    with seeded(0):
        labels = torch.arange(2 * _PICTURES) % _CLASSES
        features = (2 * torch.randn(_CLASSES, 16)[labels] + torch.randn(len(labels), 16)).abs()

    def scores(place: torch.device) -> list[Tensor]:
        fitting, queries = features.to(place).split(_PICTURES)
        reference = Reference(fitting, labels[:_PICTURES].to(place), _CLASSES)
        methods = [kind for kind in SCORERS.values() if kind.candidate or kind.name == "auto"]
        return [kind().fit(reference)(reference.apply(queries)).cpu() for kind in methods]

    return float(np.max(list(map(_relative_gap, scores(device), scores(_CPU)))))


def _training_gap(device: torch.device) -> float:
    """Compare how the weights change, over enough steps for a CUDA graph to be replayed."""
    pixels, labels = _pixels(), torch.arange(_PICTURES) % _CLASSES
    features = _encoder(_CONVNET, _CPU)(pixels)
    head = fit_probe(features, labels, _CLASSES)
    # Without augmentation, as each kind of device has random numbers of its own.
    settings = Settings("plain", "full", 3, 1e-3, batch=24, shift=0, flip=False)

    def change(place: torch.device) -> Tensor:
        model = Model("check", _encoder(_CONVNET, place), copy.deepcopy(head).to(place))
        # The labels are shifted by one class, which gives the network something to learn.
        examples = (features, (labels + 1) % _CLASSES, pixels, pixels[:0])
        trained = Run(model, Examples(*(part.to(place) for part in examples)), settings).finish()
        return _weights(trained) - _weights(model)

    return _relative_gap(change(device), change(_CPU))


def _network(architecture: Architecture) -> nn.Module:
    """Return the same random network on every call, with BatchNorm fitted to the pictures."""
    with seeded(0), torch.no_grad():
        network = architecture.build()
        torch.optim.swa_utils.update_bn([_PREPROCESSING.normalise(_pixels())], network)
    return network.eval()


def _encoder(architecture: Architecture, device: torch.device) -> ImageEncoder:
    precision = FP32 if device == _CPU else Precision("fp16")
    return ImageEncoder(architecture, _network(architecture), _PREPROCESSING, device, precision)


def _jpegs() -> list[bytes]:
    """Return blurred patterns, of which each class has more of one colour."""
    rng, files = np.random.default_rng(0), []
    for number in range(_PICTURES):
        pattern = rng.integers(0, 160, (4, 4, 3), np.uint8)
        pattern[..., number % _CLASSES] += 90
        Image.fromarray(pattern).resize((48, 40)).save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    return files


def _pixels() -> Tensor:
    return as_batch([_PREPROCESSING.pixels(file) for file in _jpegs()], _CPU)


def _weights(model: Model) -> Tensor:
    parameters = model.encoder.for_images().network.parameters()
    return torch.cat([parameter.detach().cpu().flatten() for parameter in parameters])


def _relative_gap(found: Tensor, expected: Tensor) -> float:
    """Measure the error against how much the values vary, which a common offset cannot hide."""
    return float((found - expected).norm() / (expected - expected.mean()).norm())
