"""Takes the smallest member of every timm and torchvision family through fit, save, load and score.

    python -m benchmarks.families [--only NAME ...]

Each network gets random weights and is saved as a checkpoint, so nothing is downloaded. A family
works if the loaded detector scores images, with the logits of the stock network.
"""

import argparse
import logging
import os
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from torch import nn

from benchmarks.measuring import cold_workspace
from ood_engine import Detector, ModelSpec, UserError
from ood_engine.data.items import ImageSet, Item
from ood_engine.models import architectures
from ood_engine.models.extract import encode

CLASSES, IMAGES = 2, 6
SIZES = (64, 128)  # tried before the published size, to save time
TOLERANCE = 1e-3  # of the logits, relative to the largest


def families() -> dict[str, list[str]]:
    """Return the architectures of each of the libraries' source files."""
    found = defaultdict(list)
    for module in timm.list_modules():
        found[f"timm {module}"] = [f"timm/{name}" for name in timm.list_models(module=module)]
    for name in torchvision.models.list_models(torchvision.models):
        module = torchvision.models.get_model_builder(name).__module__.rpartition(".")[2]
        found[f"torchvision {module}"].append(f"torchvision/{name}")
    return {family: names for family, names in found.items() if names}


def parameters(name: str) -> float:
    """Return how many parameters a network has, without making room for them."""
    try:
        with torch.device("meta"):
            network = architectures.find(name).build(num_classes=CLASSES)
    except UserError:  # RegNet computes its widths with tensors; its names give its size
        return float("".join(filter(str.isdecimal, name))) * (1e3 if "gf" in name else 1)
    return sum(parameter.numel() for parameter in network.parameters())


def smallest(names: list[str]) -> str:
    # timm's toy networks for its own tests are no one's checkpoint.
    return min([name for name in names if "/test_" not in name] or names, key=parameters)


def stock(name: str) -> tuple[nn.Module, int]:
    """Return the network as its library builds it, and the smallest size that it takes."""
    library, _, bare = name.partition("/")
    for size in (*SIZES, architectures.find(name).preprocessing().size):
        options = architectures.find(name, size).options | {"num_classes": CLASSES}
        build = timm.create_model if library == "timm" else torchvision.models.get_model
        try:
            torch.manual_seed(0)
            network = build(bare, **options)
            # Without statistics for its BatchNorm layers, its output would hardly follow its input.
            torch.optim.swa_utils.update_bn([torch.randn(4, 3, size, size)], network)
            network.eval()(torch.randn(1, 3, size, size))
        except (RuntimeError, AssertionError, TypeError, ValueError):
            continue
        # Many families start their classifier at zero, which any features would match.
        for parameter in network.parameters():
            if parameter.shape[:1] == (CLASSES,) and not parameter.any():
                nn.init.normal_(parameter, std=0.02)
        return network, size
    raise RuntimeError("the stock network does not run")


@torch.no_grad()
def difference(name: str, folder: Path) -> float:
    """Return how far the loaded detector's logits are from the stock network's."""
    network, size = stock(name)
    torch.save(network.state_dict(), folder / "weights.pt")
    pixels = np.random.default_rng(0).integers(0, 256, (2 * IMAGES, size, size, 3), np.uint8)
    items = [Item(str(n), str(n % CLASSES), "memory", data=one) for n, one in enumerate(pixels)]
    reference, calibration = ImageSet(items[:IMAGES]), ImageSet(items[IMAGES:])
    spec = ModelSpec(folder / "weights.pt", name, size=size, crop=1.0, mean=[0.5], std=[0.25])
    with torch.enable_grad():
        Detector.fit(reference, spec, "energy", 0.5, calibration).save(folder / "a.detector")
    detector = Detector.load(folder / "a.detector")
    if detector.score(items[:2], cached=False).score.isna().any():
        raise RuntimeError("an image got no score")
    features = encode(detector.model.encoder, items[:2], cached=False).features
    expected = network((torch.tensor(pixels[:2]).permute(0, 3, 1, 2).contiguous() / 255 - 0.5) * 4)
    logits = detector.model.outputs(features).logits.cpu()
    return float((logits - expected).abs().max() / expected.abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="such as timm/xcit_nano_12_p16_224"
    )
    args = parser.parse_args()
    os.environ["OOD_LENS_PRECISION"] = "fp32"
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)  # of course random weights get little right
    outcomes: Counter[str] = Counter()
    for family, names in ({n: [n] for n in args.only} if args.only else families()).items():
        start, name = time.process_time(), smallest(names)
        with cold_workspace() as folder:
            try:
                found = difference(name, folder)
                outcome, detail = "works" if found <= TOLERANCE else "differs", f"{found:.0e}"
            except UserError as error:
                outcome, detail = "refused", str(error)
            except Exception as error:
                outcome, detail = "crashes", f"{type(error).__name__}: {error}"
        outcomes[outcome] += 1
        seconds = time.process_time() - start
        print(f"{outcome:8}{family:33} {name:45} {seconds:5.1f} s  {detail[:200]}", flush=True)
    print(dict(outcomes), f"{outcomes['works'] / outcomes.total():.1%} of {outcomes.total()} work")


if __name__ == "__main__":
    main()
