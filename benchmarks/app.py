"""The app in Chromium: time to the first chart, and each page's reruns on large studies.

python -m benchmarks.app [--sizes 10000 100000]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page

from benchmarks.measuring import cold_workspace, header, row, seconds
from ood_engine.storage.files import locate
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import create_demo
from tests.browser.driver import QUIET, chromium, new_page, running_app, settle

PAGES = ["", "data", "detect", "inspect", "map?view=Linear", "compare", "train", "doe"]
PAGES += ["robustness", "few", "share"]
# From the last click to the frame after the script has ended and the screen has stopped changing.
STOPWATCH = """() => {
    const app = document.querySelector("[data-test-script-state]");
    let pressed;
    const start = () => { pressed = performance.now(); window.took = 0; };
    const stop = () => requestAnimationFrame(() => { window.took = performance.now() - pressed; });
    const inSight = ({ target }) => target.getBoundingClientRect?.().top < innerHeight;
    document.addEventListener("pointerup", start, true);
    new MutationObserver(stop).observe(app, { attributeFilter: ["data-test-script-state"] });
    new MutationObserver((changes) => inSight(changes.at(-1)) && stop())
        .observe(app.querySelector(".stMain"), { childList: true, subtree: true });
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
    store.save(study)


def change_method(page: Page) -> np.ndarray:
    """Median milliseconds: of the server's processor time, and of the wait that a user sees."""
    (server,) = (child for child in psutil.Process().children() if "ood_engine" in child.cmdline())
    page.evaluate(STOPWATCH)
    box = page.get_by_test_id("stSidebar").get_by_role("combobox", name="Method")
    times = []
    for method in ("Energy", "ViM") * 3:
        box.click()
        box.fill(method)
        before = sum(server.cpu_times()[:2])
        page.get_by_role("option", name=method).first.click()
        page.wait_for_function("window.took")
        settle(page)
        times.append((1000 * (sum(server.cpu_times()[:2]) - before), page.evaluate("window.took")))
    return np.median(times, axis=0)


def visit(page: Page, url: str) -> list[str]:
    """The first visit, with the jobs that it starts, and then a change of method."""
    first = seconds(lambda: (page.goto(url), settle(page))) - QUIET / 1000
    return [f"{first:.1f}", *(f"{milliseconds:.0f}" for milliseconds in change_method(page))]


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
                    times[name] += visit(page, f"{url}/{name}")
                    print(count, name, *times[name][-3:], file=sys.stderr)
    measures = ("first visit, s", "rerun, ms", "click to screen, ms")
    header("Page", *(f"{count:,}: {measure}" for count in args.sizes for measure in measures))
    for name, found in times.items():
        row(f"/{name}", *found)


if __name__ == "__main__":
    main()
