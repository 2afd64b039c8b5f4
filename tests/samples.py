"""Generated pictures and a tiny backbone, so that tests need no data and no download."""

import numpy as np
import torch
from PIL import Image, ImageDraw

from ood_engine.models.architectures import Architecture
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing

KNOWN = {"red": (210, 40, 40), "green": (40, 180, 60), "blue": (40, 70, 210)}
NOVEL = {"yellow": (240, 220, 30), "white": (250, 250, 250)}


def disc(colour, rng, size=48):
    """A disc of about `colour` somewhere on a dark, noisy ground."""
    image = Image.fromarray(rng.integers(20, 70, (size, size, 3), dtype=np.uint8))
    centre, radius = rng.uniform(0.4, 0.6, 2) * size, rng.uniform(0.26, 0.34) * size
    fill = tuple(np.clip(colour + rng.normal(0, 10, 3), 0, 255).astype(int).tolist())
    ImageDraw.Draw(image).ellipse([*(centre - radius), *(centre + radius)], fill)
    return image


def write_classes(folder, colours, each, seed=0):
    rng = np.random.default_rng(seed)
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True)
        for number in range(each):
            disc(colour, rng).save(folder / name / f"{name}_{number:03}.png")
    return folder


def tiny_model(seed=0):
    """An untrained convolutional backbone: enough to tell colours apart."""
    torch.manual_seed(seed)
    architecture = Architecture("builtin", "small-convnet", {"channels": 3, "features": 32})
    return Model("tiny", ImageEncoder(architecture, architecture.build(), Preprocessing(32)))


def write_shapes(folder):
    write_classes(folder / "reference", KNOWN, 40, seed=1)
    write_classes(folder / "known", KNOWN, 20, seed=2)
    write_classes(folder / "novel", NOVEL, 15, seed=3)
    tiny_model().save(folder / "tiny.model")
    return folder


def clusters(sizes, width=16, seed=0, apart=4.0):
    """(non-negative features, labels) of Gaussian classes; the same centres for every seed."""
    centres = np.abs(np.random.default_rng(0).normal(0, apart, (len(sizes), width))) + 2
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed + 1).normal(size=(len(labels), width))
    return np.maximum(centres[labels] + noise, 0).astype(np.float32), labels


def shapes_study(shapes, roles=("reference", "known", "novel")):
    from ood_engine.workspace.study import store

    with store.edit(store.create("Shapes").id) as study:
        study.models = []
        study.model_id = study.add_model("tiny", {"source": str(shapes / "tiny.model")}).id
        for role in roles:
            study.add_source(role, str(shapes / role))
    return study


def bursts(scenes, shots, seed=0, classes=4, width=64):
    """(features, labels, scene numbers): each scene of each class is shot several times."""
    features, labels = clusters([scenes] * classes, width, seed, apart=1.0)
    jitter = np.random.default_rng(seed + 99).normal(0, 0.5, (len(labels) * shots, width))
    shot = (np.repeat(features, shots, axis=0) + jitter).astype(np.float32)
    return shot, np.repeat(labels, shots), np.repeat(np.arange(len(labels)), shots)


def write_features(path, features, labels=None, **more):
    np.savez(path, features=features, **more, **({} if labels is None else {"labels": labels}))
    return path


def plate(rng, size=(160, 120), crack=None):
    """A grey machined part with a hole. `crack` is the middle of a short dark line on it."""
    width, height = size
    image = Image.fromarray(rng.normal(rng.uniform(178, 182), 3, (height, width)).astype(np.uint8))
    draw, (x, y) = ImageDraw.Draw(image), np.array(size) / 2 + rng.normal(0, 3, 2)
    draw.ellipse([x - 14, y - 14, x + 14, y + 14], 150)
    if crack is not None:
        x, y = crack
        draw.line([x - 7, y - 5, x + 7, y + 5], 20, 3)
    return image.convert("RGB")


def write_plates(folder):
    """Write good/, known/ and cracked/ with masks/, and plates.model, which sees all of a plate."""
    rng = np.random.default_rng(0)
    for name, count in {"masks": 0, "good": 60, "known": 20, "cracked": 12}.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            crack = (rng.choice([14, 146]), rng.integers(15, 105)) if name == "cracked" else None
            plate(rng, crack=crack).save(folder / name / f"{name}_{number:02}.png")
            if crack is not None:
                mask = Image.new("L", (160, 120))
                mask.paste(255, (crack[0] - 7, crack[1] - 5, crack[0] + 8, crack[1] + 6))
                mask.save(folder / "masks" / f"{name}_{number:02}.png")
    encoder = tiny_model().encoder.with_preprocessing(size=96, resize="squash", shape=(80, 112))
    Model("plates", encoder).save(folder / "plates.model")
    return folder
