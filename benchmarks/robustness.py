"""The Robustness page on the demo: how long it takes, and the dilemma that it shows."""

import argparse
import os
import tempfile
import time

from ood_engine import Detector, text
from ood_engine.corruptions.catalogue import SIGMA, Condition, grid
from ood_engine.models.model import Model
from ood_engine.robustness.dilemma import compare
from ood_engine.robustness.sweep import sweep
from ood_engine.workspace.demo import MODELS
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


def dilemma() -> None:
    tables, methods = {}, {}
    for file, name in MODELS.items():
        model = Model.load(f"demo:{file}.model")
        methods[name] = model.notes.get("method", "auto")
        detector = Detector.fit(
            "demo:reference.npz", model, methods[name], calibration="demo:calibration.npz"
        )
        novel = ["demo:shoes-and-bags.npz", "demo:digits.npz"]
        tables[name] = sweep(detector, "demo:known.npz", novel, grid([], [NOISE.severity])).table
    print(f"\n| Model | Method | AUROC, clean | Accuracy, clean | Under {NOISE} | False alarms |")
    print("|---|---|---|---|---|---|")
    for name, row in compare(tables, {}, NOISE).iterrows():
        shares = map(text.percent, (row.clean_accuracy, row.accuracy, row.false_alarm_rate))
        print(f"| {name} | {methods[name]} | {row.clean_auroc:.3f} | {' | '.join(shares)} |")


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
