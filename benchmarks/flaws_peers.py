"""Small flaws beside anomalib's PatchCore and AnomalyDINO, from image files to scores.

    pip install -e '.[flaw-peers]'
    python -m benchmarks.flaws_peers --data PATH [--reference 150] [--coreset 0.01]

Every contender gets the same images and a loaded network, starts from an empty cache, and is timed
by CPU time. The peers keep their default settings and preprocessing, except that `--coreset`
replaces PatchCore's 0.1, which takes hours on a CPU.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.measuring import cold_workspace, header, row
from ood_engine import Detector
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.models.spec import DEFAULT_MODEL, load_model
from ood_engine.stats.metrics import auroc

Score = Callable[[ImageSet], np.ndarray]
Fit = Callable[[], Score]
_BATCH = 8


def ours(reference: ImageSet) -> Fit:
    model = load_model(DEFAULT_MODEL, reference)

    def fit() -> Score:
        detector = Detector.fit(reference, model)
        return lambda images: detector.score(images).score.to_numpy()

    return fit


def peer(module: Any, reference: ImageSet) -> Fit:
    """Run the steps of an anomalib module without its trainer, which would only add time."""
    from anomalib.data.utils import read_image

    @torch.no_grad()
    def outputs(images: ImageSet) -> list[Any]:
        found = []
        for start in range(0, len(images), _BATCH):
            read = (read_image(item.path, as_tensor=True) for item in images.items[start:][:_BATCH])
            found.append(module.model(torch.stack(list(map(module.pre_processor.transform, read)))))
        return found

    def fit() -> Score:
        module.model.train()
        outputs(reference)
        module.fit()
        module.model.eval()
        return lambda images: torch.cat([o.pred_score.flatten() for o in outputs(images)]).numpy()

    return fit


def main() -> None:
    from anomalib.models import AnomalyDINO, Patchcore

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=["tiles", "solar"])
    parser.add_argument("--reference", type=int, default=300, help="images, drawn at random")
    parser.add_argument("--coreset", type=float, default=0.01)
    args = parser.parse_args()
    contenders: dict[str, Callable[[ImageSet], Fit]] = {
        "OOD Lens": ours,
        "AnomalyDINO": lambda images: peer(AnomalyDINO(), images),
        "PatchCore": lambda images: peer(Patchcore(coreset_sampling_ratio=args.coreset), images),
    }
    header("Set", "Contender", "AUROC", "Caught at a true 5%", "Seconds to fit", "Images a second")
    for name in args.sets:
        whole, known, novel = (
            open_images(args.data / name / part) for part in ("reference", "known", "novel")
        )
        drawn = np.sort(np.random.default_rng(0).permutation(len(whole))[: args.reference])
        reference = ImageSet([whole.items[at] for at in drawn])
        for contender, prepare in contenders.items():
            with cold_workspace():
                fit, began = prepare(reference), time.process_time()
                score, fitted = fit(), time.process_time()
                good, flawed = score(known), score(novel)
                speed = (len(known) + len(novel)) / (time.process_time() - fitted)
            caught = (flawed > np.quantile(good, 0.95)).mean()
            figures = (f"{100 * auroc(good, flawed):.1f}", f"{caught:.0%}")
            row(name, contender, *figures, f"{fitted - began:.0f}", f"{speed:.1f}")


if __name__ == "__main__":
    main()
