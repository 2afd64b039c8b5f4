"""Inspect on the grocery photos: does the heat map find a foreign patch, and is a poor picture
told from a sound one?

    python -m benchmarks.explaining --data PATH [--model resnet18] [--validation]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from ood_engine.calibration.fitting import Fitting
from ood_engine.calibration.lookalikes import split
from ood_engine.data.items import Item
from ood_engine.data.quality import Standard
from ood_engine.data.sources import open_images
from ood_engine.explain.explainer import Explainer
from ood_engine.explain.regions import MATCHES
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.pictures import reference_quality
from ood_engine.models.spec import load_model

PATCH = 0.3  # of the side, so a random guess is right 9 times in 100
DAMAGE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "dark": lambda x: 0.4 * x,
    "washed out": lambda x: 0.5 * x + 127,
    "blurred": lambda x: ndimage.gaussian_filter(x, (2, 2, 0)),
    "noisy": lambda x: x + np.random.default_rng(0).normal(0, 20, x.shape),
}


def patch_hits(model: Model, explainer: Explainer, photos: list[Item], foreign: list[Item]) -> int:
    rng, hits = np.random.default_rng(0), 0
    for photo in photos:
        pixels = explainer.pixels(photo).copy()
        size, side = len(pixels), round(PATCH * len(pixels))
        source = Image.fromarray(explainer.pixels(foreign[rng.integers(len(foreign))]))
        middle = (size // 4, size // 4, 3 * size // 4, 3 * size // 4)
        top, left = rng.integers(0, size - side + 1, 2)
        pixels[top : top + side, left : left + side] = source.resize((side, side), box=middle)
        features = model.encoder(torch.tensor(pixels).permute(2, 0, 1)[None])[0].cpu().numpy()
        pasted = Item("pasted", kind="memory", data=pixels)
        heat = explainer.heat(pasted, list(explainer.neighbours(features, MATCHES)), (size, size))
        y, x = np.unravel_index(heat.argmax(), heat.shape)
        hits += int(top <= y < top + side and left <= x < left + side)
    return hits


def quality_rows(
    explainer: Explainer, standard: Standard, sets: dict[str, list[Item]]
) -> list[str]:
    pictures = {name: [explainer.pixels(item) for item in items] for name, items in sets.items()}
    rows = []
    for name, clean in pictures.items():
        poor = np.mean([bool(standard.flaws(pixels)) for pixels in clean])
        rows.append(f"| {name}, untouched: called a poor picture | {poor:.0%} |")
    for flaw, damage in DAMAGE.items():
        damaged = (damage(p.astype(float)).clip(0, 255).round() for p in pictures["known"])
        named = np.mean([flaw in standard.flaws(pixels) for pixels in damaged])
        rows.append(f"| known, made {flaw}: called {flaw} | {named:.0%} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="dinov2-small")
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--validation", action="store_true", help="use held-out reference photos")
    args = parser.parse_args()

    def sample(items: list[Item]) -> list[Item]:
        return [items[at] for at in np.random.default_rng(0).permutation(len(items))[: args.images]]

    folders = {path.name: open_images(path) for path in (args.data / "grocery").glob("*/")}
    model = load_model(args.model, folders["reference"])
    fitting = Fitting(model, encode(model.encoder, folders["reference"].items))
    reference = fitting.images
    sets = {"known": folders["known"].items, "novel": folders["novel_fruit"].items}
    if args.validation:
        held = split(fitting.reference.groups, fitting.reference.labels.cpu().numpy(), 4) == 0
        sets = {"known": reference.take(np.flatnonzero(held)).items}
        reference = reference.take(np.flatnonzero(~held))
    sets = {name: sample(items) for name, items in sets.items()}
    standard = Standard(reference_quality(fitting.model.encoder, reference))
    explainer = Explainer(fitting.model, reference.features, reference.items.__getitem__)

    hits = patch_hits(fitting.model, explainer, sets["known"], folders["packages"].items)
    print(f"| {args.model}, {len(sets['known'])} photos | Share |\n|---|---|")
    print(f"| The heat map peaks inside the pasted patch | {hits / len(sets['known']):.0%} |")
    print("\n".join(quality_rows(explainer, standard, sets)))


if __name__ == "__main__":
    main()
