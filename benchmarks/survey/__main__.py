"""Does the false-alarm rate hold, and is `auto` near the best method, across fields?

python -m benchmarks.survey --data PATH --features FOLDER [--models ...] [--sets ...] [--scale]

Every figure is a mean over five splits, with 5% false alarms asked for. On a CPU, reading the
images takes about ten minutes, once, and the rest about five. It needs the `survey` extra.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.measuring import header, row
from benchmarks.survey import measure, sets


def survey(args: argparse.Namespace) -> pd.DataFrame:
    """Return a row of figures for each split of each set and model."""
    rows = []
    for model in args.models:
        for name in args.sets:
            for seed, split in enumerate(sets.splits(args.data, args.features, model, name)):
                rng = np.random.default_rng(seed)
                rows.append(
                    {"set": f"{name}, {model}"}
                    | measure.with_defaults(split)
                    | measure.with_sample(split, rng)
                    | measure.with_strangers(split, rng)
                    | measure.of_peers(split)
                )
    return pd.DataFrame(rows)


def report(figures: pd.DataFrame) -> None:
    means = 100 * figures.groupby("set", sort=False).mean()
    singles = means.filter(like="AUROC ").drop(columns="AUROC auto")
    means["best"] = singles.max(axis=1)
    means["gap"] = means["AUROC auto"] - means["best"]
    best = singles.idxmax(axis=1).str.removeprefix("AUROC ")
    means.loc["Mean"] = means.mean(skipna=False)

    def table(corner: str, columns: dict[str, str]) -> None:
        header(corner, *columns.values())
        for name, found in means.iterrows():
            cells = {key: "" if np.isnan(found[key]) else f"{found[key]:.1f}" for key in columns}
            if "best" in cells and name in best:
                cells["best"] += f" ({best[name]})"
            row(name, *cells.values())

    table(
        "Percent",
        {
            "alarms": "False alarms",
            "caught": "Caught",
            "sample alarms": "False alarms with a sample",
            "sample caught": "Caught with a sample",
            "strangers caught": "Caught with 2% strangers",
            "cleanlab alarms": "cleanlab's false alarms",
        },
    )
    print(f"\nThe stated interval held in {figures.held.sum()} of {len(figures)} runs.")
    peers = {
        name: f"pytorch-ood {name}" for name in ("KNN", "Mahalanobis", "Energy") if name in means
    }
    ours = {"AUROC auto": "`auto`", "best": "Best in hindsight", "gap": "Gap"}
    table("AUROC", ours | {"cleanlab": "cleanlab"} | peers)


def scale() -> None:
    """Time the fit of 1,000 simulated classes of 20, which come in 50 families and overlap."""
    header("Width", f"Seconds of CPU, {torch.get_num_threads()} threads", "Seconds", "False alarms")
    for width in (384, 2048):
        rng, ranks = np.random.default_rng(0), np.arange(1, width + 1)
        families = rng.normal(0, 1.5 * ranks**-0.8, (50, width))
        centres = rng.normal(families[np.arange(1000) % 50], 0.7 * ranks**-0.7)
        labels = np.arange(1000).repeat(20)
        rows, fresh = (
            rng.normal(centres[chosen], ranks**-0.5).astype(np.float32)
            for chosen in (labels, labels[::10])
        )
        cpu, wall = time.process_time(), time.perf_counter()
        fitted = measure.fit_features(rows, labels)
        times = time.process_time() - cpu, time.perf_counter() - wall
        row(width, *(f"{t:.0f}" for t in times), f"{measure.flagged(fitted, fresh):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--features", type=Path, required=True, help="a folder to keep them in")
    parser.add_argument("--models", nargs="+", default=["dinov2-small", "resnet18"])
    parser.add_argument("--sets", nargs="*", default=list(sets.KEPT_CLASSES))
    parser.add_argument("--scale", action="store_true", help="also time 1,000 classes of 20")
    args = parser.parse_args()
    if args.sets:
        report(survey(args))
    if args.scale:
        scale()


if __name__ == "__main__":
    main()
