"""Does training help, and does it ever harm? DINOv2-S on the survey's sets with several classes.

python -m benchmarks.training_survey recipes --data PATH --features FOLDER [SET ...]
python -m benchmarks.training_survey improve --data PATH [SET ...]

`recipes` trains every recipe's head with its defaults, and `improve` runs the recipe `auto`. Both
compare with the untrained detector, looking for new kinds. Groceries have real outliers.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks import trials
from benchmarks.survey.sets import feature_file, open_part
from ood_engine import Detector, evaluate, train
from ood_engine.common.progress import silent
from ood_engine.data.items import ImageSet
from ood_engine.models.spec import DEFAULT_MODEL, AnyModel, load_model
from ood_engine.stats import before_after
from ood_engine.training import inputs
from ood_engine.training.recipes import RECIPES
from ood_engine.training.settings import Settings

SETS = ("grocery", "waste", "solar", "cifar")
FIGURES = ("Accuracy", "AUROC", "Caught", "False alarms")
Parts = dict[str, ImageSet]


def folders(name: str) -> dict[str, str]:
    novel = "novel_fruit" if name == "grocery" else "novel"
    return {"reference": "reference", "known": "known", "novel": novel}


def feature_files(data: Path, kept_in: Path, name: str) -> dict[str, Path]:
    """Encode each part once, outliers too. A head sees nothing but these features."""
    parts = folders(name) | ({"outliers": "packages"} if name == "grocery" else {})
    files = {role: feature_file(data, kept_in, DEFAULT_MODEL, name, p) for role, p in parts.items()}
    generated = files.setdefault("outliers", kept_in / f"{DEFAULT_MODEL}-{name}-generated.npz")
    if not generated.exists():
        reference = open_part(data, name, "reference")
        encoder = load_model(DEFAULT_MODEL, reference).encoder
        count = inputs.affordable(encoder, 12)
        made = inputs.generated_outliers(encoder, reference.items, False, count, silent)
        np.savez(generated, features=made.cpu().numpy())
    return files


def figures(parts: Parts | dict[str, Path], model: AnyModel) -> list[float]:
    detector = Detector.fit(parts["reference"], model, looking_for="kinds")
    found = evaluate(detector, parts["known"], {"novel": parts["novel"]})
    novel = found["novel"]["novel"]
    shares = found["accuracy"], novel["auroc"], novel["detection_rate"], found["false_alarm_rate"]
    return [100 * share for share in shares]


def recipes(args: argparse.Namespace) -> None:
    trials.print_header("Set", "Recipe", *FIGURES, "Share kept")
    for name in args.sets:
        files = feature_files(args.data, args.features, name)
        trials.print_row(name, "untrained", runs=[[*figures(files, DEFAULT_MODEL), 0]])
        for recipe in args.recipes:
            models = (
                train(files["reference"], recipe=recipe, outliers=files["outliers"], seed=seed)
                for seed in range(args.seeds)
            )
            runs = [[*figures(files, model), 100 * model.notes["kept_share"]] for model in models]
            trials.print_row(name, recipe, runs=runs)


def improve(args: argparse.Namespace) -> None:
    trials.print_header("Set", "Model", *FIGURES, "Seconds")
    for name in args.sets:
        parts = {role: open_part(args.data, name, part) for role, part in folders(name).items()}
        began = time.monotonic()
        base = load_model(DEFAULT_MODEL, parts["reference"])
        model = train(parts["reference"], base, "auto", minutes=args.minutes)
        seconds = time.monotonic() - began
        for recipe, depth, changes in before_after.attempts(model.notes):
            print(f"  Tried {Settings(recipe, depth).title}: {'; '.join(map(str, changes))}")
        if model is base:
            print(f"| {name} | the original is kept | | | | | {seconds:.0f} |", flush=True)
        else:
            trials.print_row(name, model.name, runs=[[*figures(parts, model), seconds]])
        trials.print_row(name, "untrained", runs=[[*figures(parts, base), 0]])
        if args.out:
            model.save(args.out / f"{name}.model")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["recipes", "improve"])
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--features", type=Path, default=Path("features"), help="kept between runs")
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=Settings.minutes)
    parser.add_argument("--out", type=Path, help="a folder for the models that `improve` makes")
    args = parser.parse_intermixed_args()
    {"recipes": recipes, "improve": improve}[args.part](args)


if __name__ == "__main__":
    main()
