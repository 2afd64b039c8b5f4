"""The Robustness page on the demo: how long it takes, and the dilemma that it shows."""

import argparse
import os
import tempfile
import time

import pandas as pd

from ood_engine import Detector
from ood_engine.common import text
from ood_engine.corruptions.catalogue import SIGMA, Condition, grid
from ood_engine.models.model import Model
from ood_engine.robustness.dilemma import compare, own_method
from ood_engine.robustness.sweep import sweep
from ood_engine.workspace.study.demo import MODELS
from tests.browser import driver

NOISE = Condition(SIGMA, 15)


def time_page(workspace: str) -> None:
    """From a click on the page's link, once Overview has drawn; nothing damaged is cached."""
    with driver.chromium() as browser, driver.running_app(workspace) as url:
        page = driver.new_page(browser)
        page.goto(url)
        page.locator(".st-key-scores .barlayer, .st-key-scores .scatterlayer").first.wait_for(
            state="attached"
        )
        driver.settle(page)
        began = time.monotonic()
        page.get_by_role("link", name="Robustness").click()
        print("| Until | Seconds |\n|---|---|")
        for what, sign in {
            "the first chart": page.locator(".st-key-accuracy .point").first,
            "the first heat map": page.locator(".st-key-heat .hm"),
            "the whole sweep": page.get_by_text("On 500 known and 500 novel images. Click"),
        }.items():
            sign.wait_for()
            print(f"| {what} | {time.monotonic() - began:.1f} |", flush=True)


def measured(model: Model, method: str) -> pd.Series:
    sets = "demo:known.npz", ["demo:shoes-and-bags.npz", "demo:digits.npz"]
    detector = Detector.fit("demo:reference.npz", model, method, calibration="demo:calibration.npz")
    table = sweep(detector, *sets, grid([], [NOISE.severity])).table
    return compare({method: table}, {}, NOISE).iloc[0]


def dilemma() -> None:
    print(f"\n| Model | Own method | AUROC | With `auto` | Accuracy | Under {NOISE} |")
    print("|---|---|---|---|---|---|")
    for file, name in MODELS.items():
        model = Model.load(f"demo:{file}.model")
        own, auto = measured(model, own_method(model.notes)), measured(model, "auto")
        aurocs = f"{own.clean_auroc:.3f} | {auto.clean_auroc:.3f}"
        accuracies = " | ".join(map(text.percent, (own.clean_accuracy, own.accuracy)))
        print(f"| {name} | `{own.name}` | {aurocs} | {accuracies} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["page", "dilemma"])
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as workspace:
        os.environ["OOD_LENS_WORKSPACE"] = workspace
        if only != "dilemma":
            time_page(workspace)
        if only != "page":
            dilemma()


if __name__ == "__main__":
    main()
