"""Files as people have them, made for the tests of input."""

import io
import resource
import zipfile
from contextlib import contextmanager

import numpy as np
from PIL import Image

from ood_engine import UserError
from ood_engine.data import content
from ood_engine.data.sources import open_images
from tests import samples


def scene(width=64, height=48):
    """Smooth, so that lossy formats keep it, and unlike any of its turns and mirrors."""
    x, y = np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height))
    return (np.stack([x, y, (1 - x) * y], axis=2) * 235 + 10).round().astype(np.uint8)


def encoded(image, kind="PNG", **options):
    stream = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        stream, kind, **options
    )
    return stream.getvalue()


def flat(value):
    """A PNG file that can be told by its grey value."""
    return encoded(np.full((8, 8), value, np.uint8))


def photo(seed):
    """A PNG file of noise, which nobody would take for a mask."""
    return encoded(np.random.default_rng(seed).integers(0, 255, (16, 16, 3), np.uint8))


def mask(corner):
    """A PNG file with a white square whose top left pixel is at (corner, corner)."""
    pixels = np.zeros((16, 16), np.uint8)
    pixels[corner : corner + 4, corner : corner + 4] = 255
    return encoded(pixels)


def write_tree(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write_zip(path, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def greys(images):
    """The class of each image of a set that `flat` made, by grey value."""
    return {content.picture(item).getpixel((0, 0))[0]: item.label for item in images.items}


def damaged(whole, rng):
    """`whole` cut short, or with a few bytes overwritten."""
    if rng.random() < 0.3:
        return whole[: rng.integers(len(whole))]
    changed = np.frombuffer(whole, np.uint8).copy()
    changed[rng.integers(len(whole), size=4)] = rng.integers(256, size=4)
    return changed.tobytes()


def refusals_when_damaged(file, times):
    """How many damaged copies of a source give a UserError. Any other error is raised."""
    rng, refused = np.random.default_rng(0), 0
    for number in range(times):
        copy = file.with_stem(f"damaged {number}")
        copy.write_bytes(damaged(file.read_bytes(), rng))
        try:
            greys(open_images(copy))
        except UserError:
            refused += 1
    return refused


@contextmanager
def full_disk(room=0):
    """No file can grow beyond `room` bytes: writes fail in the kernel, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def torchvision_classifier(name="resnet18", classes=3, **options):
    import torch
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(name, num_classes=classes, **options)
    # Without statistics for its BatchNorm layers, its output would not depend on its input.
    torch.optim.swa_utils.update_bn([torch.rand(4, 3, 64, 64) * 2 - 1], network)
    return network.eval()


def colour_classifier(colours):
    """timm's smallest ResNet with a head that tells discs of `colours` apart, in that order.

    It takes 32 px images, normalised with a mean and std of 0.5.
    """
    import timm
    import torch

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = timm.create_model("test_resnet", num_classes=len(colours)).eval()
    discs = [samples.disc(colour, rng).resize((32, 32)) for colour in colours for _ in range(60)]
    batch = torch.tensor(np.stack(discs)).permute(0, 3, 1, 2) / 127.5 - 1
    with torch.no_grad():
        features = network.forward_head(network.forward_features(batch), pre_logits=True).double()
        centred = features - features.mean(dim=0)
        wanted = 8 * torch.eye(len(colours)).repeat_interleave(60, dim=0).double()
        spread = centred.T @ centred
        ridge = 1e-3 * spread.trace() * torch.eye(len(spread))
        weight = torch.linalg.solve(spread + ridge, centred.T @ wanted).T
        network.fc.load_state_dict({"weight": weight, "bias": -weight @ features.mean(dim=0)})
    return network
