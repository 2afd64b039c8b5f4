"""The defaults on sets of flaws and of kinds: what they look for, catch, and point at.

    python -m benchmarks.flaws --data PATH [--model resnet18] [--only survey frames]

survey   the four photo sets, also with a sample, and the tiles' masks
frames   3:1 frames with a foreign object in an outer third
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import header, row
from ood_engine import Detector
from ood_engine.data import content
from ood_engine.data.items import Item
from ood_engine.data.sources import open_images
from ood_engine.evaluation import evaluate
from ood_engine.models.spec import DEFAULT_MODEL

NOVEL = {"grocery": "novel_fruit", "waste": "novel", "solar": "novel", "tiles": "novel"}
_SAMPLE = (64, 11)  # known and novel images, so 15% are strangers
_FRAMES = 100
_SIDE = 240


def survey(data: Path, model: str) -> None:
    figures = ("AUROC", "False alarms", "Caught")
    header("Set", "Method", *figures, "With a sample", "Peak on the mask", "Pixel AUROC")
    for name, novel_part in NOVEL.items():
        detector = Detector.fit(data / name / "reference", model)
        known, novel = (open_images(data / name / part).items for part in ("known", novel_part))
        masks = data / name / "masks"
        has_masks = masks.exists() and detector.scorer.uses_patches
        result = evaluate(detector, known, {"novel": novel}, masks=masks if has_masks else None)
        found = result["novel"]["novel"]

        # The sample's images are left out of the figures that it leads to.
        known, novel = (_shuffled(items) for items in (known, novel))
        sample = known[: _SAMPLE[0]] + novel[: _SAMPLE[1]]
        sampled = Detector.fit(data / name / "reference", model, sample=sample)
        rest = (known[_SAMPLE[0] :], novel[_SAMPLE[1] :])
        false_alarms, caught = (sampled.score(items).flagged.mean() for items in rest)
        row(
            name,
            detector.scorer.name,
            f"{100 * found['auroc']:.1f}",
            f"{result['false_alarm_rate']:.1%}",
            f"{found['detection_rate']:.0%}",
            f"{false_alarms:.1%}, {caught:.0%}",
            f"{found['peak_hit_rate']:.0%}" if has_masks else "",
            f"{100 * found['pixel_auroc']:.1f}" if has_masks else "",
        )


def frames(data: Path, model: str) -> None:
    """A frame is three photos side by side. The object is a package, which fills an outer one."""
    rng = np.random.default_rng(0)
    packages = open_images(data / "grocery/packages").items

    def frame(photos: list[Item], has_object: bool) -> Image.Image:
        thirds = [photos[at] for at in rng.integers(len(photos), size=3)]
        if has_object:
            thirds[rng.choice([0, 2])] = packages[rng.integers(len(packages))]
        pictures = [content.picture(item).resize((_SIDE, _SIDE)) for item in thirds]
        return Image.fromarray(np.hstack(pictures))

    header("Frames of", "Method", "False alarms", "Caught")
    for name in ("solar", "grocery"):
        reference, known = (
            open_images(data / name / part).items for part in ("reference", "known")
        )
        detector = Detector.fit([frame(reference, False) for _ in range(_FRAMES)], model)
        sets = ([frame(known, has_object) for _ in range(_FRAMES)] for has_object in (False, True))
        row(name, detector.scorer.name, *(f"{detector.score(s).flagged.mean():.0%}" for s in sets))


def _shuffled(items: list[Item]) -> list[Item]:
    return [items[at] for at in np.random.default_rng(0).permutation(len(items))]


def main() -> None:
    parts = {"survey": survey, "frames": frames}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for name in args.only:
        parts[name](args.data, args.model)


if __name__ == "__main__":
    main()
