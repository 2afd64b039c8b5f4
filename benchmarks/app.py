"""The app in Chromium: time to the first chart, and each page's reruns on large studies.

python -m benchmarks.app [--sizes 10000 100000]
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

from benchmarks.measuring import cold_workspace, header, row, seconds
from ood_engine.files import locate
from ood_engine.workspace.demo import create_demo
from tests.browser.driver import chromium, new_page, running_app, settle

PAGES = ["", "data", "detect", "inspect", "map?view=Linear", "compare", "train", "doe"]
PAGES += ["robustness", "few", "share"]
# From the last click to the frame after the script has ended.
STOPWATCH = """() => {
    const app = document.querySelector("[data-test-script-state]");
    let pressed;
    const start = () => { pressed = performance.now(); window.took = 0; };
    document.addEventListener("pointerup", start, true);
    new MutationObserver(() => {
        if (app.dataset.testScriptState !== "notRunning" || !pressed) return;
        const from = pressed;
        pressed = 0;
        requestAnimationFrame(() => { window.took = performance.now() - from; });
    }).observe(app, { attributeFilter: ["data-test-script-state"] });
}"""


def jittered(name: str, count: int) -> dict[str, np.ndarray]:
    """`count` distinct images, made from one of the demo's sets."""
    rng = np.random.default_rng(0)
    with np.load(locate(f"demo:{name}.npz")) as saved:
        rows = rng.integers(len(saved["labels"]), size=count)
        images, labels = saved["images"][rows], saved["labels"][rows]
    return {"images": images ^ rng.integers(0, 8, images.shape, np.uint8), "labels": labels}


def large_study(folder: Path, count: int) -> None:
    study = create_demo()
    study.sets = [spec for spec in study.sets if spec.role not in ("known", "novel")]
    for role, name in (("known", "known"), ("novel", "shoes-and-bags")):
        np.savez(file := folder / f"{role}-{count}.npz", **jittered(name, count // 2))
        study.add_source(role, str(file))
    study.save()


def change_method(page: Page) -> float:
    """The median milliseconds that the page takes to follow the sidebar's method."""
    page.evaluate(STOPWATCH)
    box = page.get_by_test_id("stSidebar").get_by_role("combobox", name="Method")
    times = []
    for method in ("Energy", "ViM") * 3:
        box.click()
        box.fill(method)
        page.get_by_role("option", name=method).first.click()
        times.append(page.wait_for_function("window.took").json_value())
        settle(page)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--pages", nargs="+", default=PAGES)
    args = parser.parse_args()
    command = [str(Path(sys.executable).with_name("ood-lens")), "--help"]
    helped = min(seconds(lambda: subprocess.run(command, capture_output=True)) for _ in range(5))
    header("Start-up", "Seconds")
    row("`ood-lens --help`", f"{helped:.2f}")
    with cold_workspace() as workspace, chromium() as browser:
        page, began = new_page(browser), time.perf_counter()
        with running_app(workspace) as url:
            page.goto(url)
            page.locator(".st-key-scores .barlayer .point").first.wait_for(state="attached")
            row("From the command to the demo's first chart", f"{time.perf_counter() - began:.1f}")
            times: dict[str, list[str]] = {name: [] for name in args.pages}
            for count in args.sizes:
                large_study(workspace, count)
                for name in args.pages:
                    page.goto(f"{url}/{name}")
                    settle(page)
                    times[name].append(f"{change_method(page):.0f}")
                    print(count, name, times[name][-1], file=sys.stderr)
    header("Milliseconds for a change of method", *(f"{count:,} images" for count in args.sizes))
    for name, found in times.items():
        row(f"/{name}", *found)


if __name__ == "__main__":
    main()
