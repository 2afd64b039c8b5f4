"""Every recipe on CIFAR-10 with a WideResNet, and every post-hoc method on its base network.

python -m benchmarks.recipes --data PATH [--validate] [RUN ...]

Full length on a CUDA GPU, and otherwise a much smaller run. A run is a recipe with any settings,
such as `doe,sign=-1`. Choose settings with --validate, which never reads the test sets.
"""

import argparse
import json
import time
from pathlib import Path

import torch

from benchmarks import trials
from ood_engine.models.model import Model
from ood_engine.scorers import SCORERS
from ood_engine.training.scratch import untrained

POST_HOC = "post-hoc"
RUNS = [POST_HOC, "oe", "doe", "doe,sign=-1", "energy", "energy,learning_rate=0.01"]
RUNS += ["dul,anchor=4", "dul,anchor=10", "mixoe", "vos", "dro", "ndcc"]
REPEATED = ("oe", "doe")
PAPERS = ["oe", "energy", "doe", "dul"]
# Chosen on the validation sets; the default of 0.01 is safer for a small reference.
RATES = dict.fromkeys(("oe", "doe", "energy", "dul", "dro", "mixoe"), 0.03)
DETECTION = ("Near AUROC", "Near FPR95", "Far AUROC", "Far FPR95")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--base", type=Path, help="keeps the base network between calls")
    parser.add_argument("--seeds", type=int, default=3, help="for OE and DOE")
    parser.add_argument("--images", type=int, default=5000, help="of each set, without a GPU")
    parser.add_argument(
        "--papers", action="store_true", help="WRN-40-2, with every recipe's defaults and all seeds"
    )
    args = parser.parse_args()
    args.runs = args.runs or (PAPERS if args.papers else RUNS)
    is_full = torch.cuda.is_available()
    split = trials.cifar(args.data / "cifar", args.validate, None if is_full else args.images)
    scale = torch.cuda.get_device_name() if is_full else "SMALL RUN on a CPU"
    print(f"{scale}; {len(split.train):,} images; {'validation' if args.validate else 'test'} sets")

    if args.base and args.base.exists():
        base = Model.load(args.base)
    else:
        classes = json.loads((args.data / "cifar/labels.json").read_bytes())["classes"]
        size = {"depth": 40, "widen": 2} if args.papers else {"widen": 4 if is_full else 1}
        fresh = untrained(classes, **size)
        line = "plain,depth=full,shift=0.125" + ("" if is_full else ",epochs=6")
        known = trials.features(fresh, split.train)
        base = trials.train(fresh, split, known, trials.settings_of(line))
        if args.base:
            base.save(args.base)
    known = trials.features(base, split.train)

    before = trials.Measured(base, split, known)
    if POST_HOC in args.runs:
        trials.print_header("Method on the base network", *DETECTION)
        for name, scorer in SCORERS.items():
            if (scorer.candidate or name == "auto") and not scorer.why_not(before.reference):
                trials.print_row(scorer.title, runs=[before.detection(name)])
    columns = ("Accuracy", f"With noise (σ = {trials.NOISE})", *DETECTION)
    trials.print_header("Run", "Score", *columns, "Far FPR95 by energy", "Seconds")
    trials.print_row("base", "msp", runs=[[*_figures(before, "msp"), 0]])
    for line in (line for line in args.runs if line != POST_HOC):
        runs = []
        is_repeated = (args.papers or line in REPEATED) and not args.validate
        for seed in range(args.seeds if is_repeated else 1):
            defaults = {"depth": "full", "epochs": None if is_full else 2}
            if not args.papers:
                defaults |= {"shift": 0.125, "learning_rate": RATES.get(line.partition(",")[0])}
            settings = trials.settings_of(line, seed=seed, **defaults)
            began = time.perf_counter()
            model = trials.train(base, split, known, settings)
            seconds = time.perf_counter() - began
            method = model.notes.get("method", "msp")
            runs.append([*_figures(trials.Measured(model, split), method), seconds])
        trials.print_row(line, method, runs=runs)


def _figures(measured: trials.Measured, method: str) -> list[float]:
    accuracies = measured.accuracy, measured.noisy_accuracy()
    return [*accuracies, *measured.detection(method), measured.detection("energy")[-1]]


if __name__ == "__main__":
    main()
