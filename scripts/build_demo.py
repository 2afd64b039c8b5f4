"""Rebuild assets/demo. Without Fashion-MNIST's folder, only the trained variants are rebuilt.

apt-get install dataset-fashion-mnist
python scripts/build_demo.py /usr/share/datasets/fashion-mnist
"""

import argparse
import gzip
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_digits

from ood_engine.data import content
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.retraining import Retraining, Sets
from ood_engine.storage.files import ASSETS
from ood_engine.training.recipes.base import Examples
from ood_engine.training.run import Run
from ood_engine.training.scratch import untrained
from ood_engine.training.settings import Settings
from ood_engine.workspace.study.demo import MODELS, VARIANTS

CLASSES = np.array(
    ["T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Boot"]
)
# The story: a classifier of clothes meets shoes and bags.
CLOTHES = ["Coat", "Dress", "Pullover", "Shirt", "T-shirt", "Trouser"]
SIDE = 28
PREPROCESSING = Preprocessing(SIDE, mean=(0.3,), std=(0.35,))
# All CC0 or in the public domain.
PHOTOS = ["astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "rocket"]
FOLDER = ASSETS / "demo"


def read_fashion(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, SIDE, SIDE), CLASSES[read("labels-idx1", 8)]


def digits(count: int) -> tuple[np.ndarray, np.ndarray]:
    source = load_digits()
    small = (source.images[:count] * 255 / 16).astype(np.uint8)
    images = np.stack([Image.fromarray(digit).resize((22, 22)) for digit in small])
    labels = np.array([f"Digit {digit}" for digit in source.target[:count]])
    return np.pad(images, ((0, 0), (3, 3), (3, 3))), labels


def outliers(count: int, rng: np.random.Generator) -> np.ndarray:
    """Crops of photographs; two in three are cut to a random outline, as a product shot is."""
    photos = [Image.fromarray(getattr(skimage.data, name)()).convert("L") for name in PHOTOS]
    images = []
    for number in range(count):
        photo = photos[rng.integers(len(photos))]
        side = rng.integers(SIDE, min(photo.size))
        left, top = (rng.integers(length - side + 1) for length in photo.size)
        crop = photo.resize((SIDE, SIDE), box=(left, top, left + side, top + side))
        crop = crop.rotate(90 * rng.integers(4))
        if number % 3:
            outline = Image.new("L", (4 * SIDE, 4 * SIDE))
            corners = rng.uniform(0, 4 * SIDE, (rng.integers(4, 9), 2))
            pen = ImageDraw.Draw(outline)
            pen.polygon(corners.ravel().tolist(), fill=255, outline=255, width=6)
            outline = outline.filter(ImageFilter.MaxFilter(int(rng.choice([3, 9, 15]))))
            crop = Image.composite(crop, Image.new("L", crop.size), outline.resize(crop.size))
        images.append(np.asarray(crop))
    return np.stack(images)


def train_plain(images: np.ndarray, names: np.ndarray) -> Model:
    fresh = untrained(CLOTHES, "small-convnet", PREPROCESSING)
    pixels = torch.from_numpy(images)[:, None].to(fresh.encoder.device)
    labels = torch.from_numpy(np.searchsorted(CLOTHES, names)).to(pixels.device)
    examples = Examples(fresh.encoder(pixels), labels, pixels, pixels[:0])
    trained = Run(fresh, examples, Settings("plain", "full", epochs=10, shift=0)).finish()
    return replace(trained, name="Clothes classifier", notes={})


def train_variants(folder: Path) -> None:
    """Fine-tune the plain model by each recipe, all with the same gentle settings.

    The plain model has learnt from ten times these images, and without shifts. A long run with
    shifts makes it forget, and outliers in BatchNorm's statistics undo what DUL holds in place.
    """

    def read(name: str) -> ImageSet:
        return open_images(FOLDER / f"{name}.npz")

    sets = Sets(read("reference"), *(read(n).items for n in ("calibration", "outliers", "known")))
    plain = replace(Model.load(FOLDER / "plain.model"), name=MODELS["plain"])
    for recipe in VARIANTS:
        settings = Settings(recipe, "full", epochs=3, shift=0, freeze_norm=True)
        model = Retraining(plain, sets, settings).run()
        replace(model, name=VARIANTS[recipe]).save(folder / f"{recipe}.model")
        print(recipe, *(f"{n} {model.notes[n]}" for n in ("check", "kept_share")), flush=True)


def save(name: str, images: np.ndarray, labels: np.ndarray | None = None) -> None:
    labelled = {} if labels is None else {"labels": labels}
    np.savez_compressed(FOLDER / f"{name}.npz", images=images, **labelled)


def build_images_and_plain(folder: Path) -> None:
    images, names = read_fashion(folder, "t10k")
    is_clothing = np.isin(names, CLOTHES)
    save("known", images[is_clothing][:1800], names[is_clothing][:1800])
    save("shoes-and-bags", images[~is_clothing][:1200], names[~is_clothing][:1200])
    save("digits", *digits(400))
    save("outliers", outliers(2000, np.random.default_rng(0)))

    images, names = read_fashion(folder, "train")
    is_clothing = np.isin(names, CLOTHES)
    images, names = images[is_clothing], names[is_clothing]
    save("calibration", images[:1800], names[:1800])
    images, names = images[1800:], names[1800:]
    save("reference", images[:3600], names[:3600])
    # Of its training images, only the shipped ones can ever be offered for calibration.
    shipped = frozenset(content.digest(image) for image in images[:3600])
    replace(train_plain(images, names), trained_on=shipped).save(FOLDER / "plain.model")


def build_week() -> None:
    """Seven days of clothes. Bags come in from the third, and the lamp fails on the fifth."""
    rng = np.random.default_rng(0)
    clothes = iter(rng.permutation(np.load(FOLDER / "known.npz")["images"]))
    others = np.load(FOLDER / "shoes-and-bags.npz")
    bags = iter(rng.permutation(others["images"][others["labels"] == "Bag"]))
    with zipfile.ZipFile(FOLDER / "week.zip", "w") as archive:
        for day in range(1, 8):
            for number, turn in enumerate(rng.permutation(50), start=1):
                image = next(bags if day >= 3 and turn < 10 else clothes)
                image = image // 5 if day >= 5 and turn % 2 else image
                entry = zipfile.ZipInfo(f"2027-03-{day:02}/{number:02}.png")
                archive.writestr(entry, content.as_file(Image.fromarray(image), "PNG"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fashion_mnist", type=Path, nargs="?", help="the folder of the .gz files")
    parser.add_argument("--out", type=Path, default=FOLDER, help="for the trained variants")
    args = parser.parse_args()
    if args.fashion_mnist:
        build_images_and_plain(args.fashion_mnist)
        build_week()
    train_variants(args.out)


if __name__ == "__main__":
    main()
