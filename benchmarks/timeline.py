"""The Timeline page in Chromium, with a year of images: the reruns after a click on a bar.

python -m benchmarks.timeline [--images 100000] [--days 365]
"""

import argparse
import datetime
import functools
import zipfile
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.app import STOPWATCH, jittered
from benchmarks.measuring import cold_workspace, header, row
from ood_engine.data.content import as_file
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import create_demo
from tests.browser.driver import chromium, new_page, running_app, settle

CLICKS = 7
DISTINCT = 3000  # pictures recur, which shortens the set-up and makes no difference to a rerun


def write_year(file: Path, count: int, days: int) -> None:
    """Write clothes, with shoes and bags in the last sixth, and darkness in the last tenth."""
    clothes, others = (jittered(name, DISTINCT)["images"] for name in ("known", "shoes-and-bags"))

    @functools.cache
    def png(at: int, is_new: bool, is_dark: bool) -> bytes:
        image = (others if is_new else clothes)[at]
        return as_file(Image.fromarray(image // 5 if is_dark else image), "PNG")

    with zipfile.ZipFile(file, "w") as archive:
        for number in range(count):
            progress = (day := number * days // count) / days
            is_new, is_dark = (
                progress > 5 / 6 and number % 5 == 0,
                progress > 0.9 and number % 2 > 0,
            )
            date = datetime.date(2027, 1, 1) + datetime.timedelta(day)
            archive.writestr(f"{date}/{number}.png", png(number % DISTINCT, is_new, is_dark))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=365)
    args = parser.parse_args()
    with cold_workspace() as workspace, chromium() as browser:
        write_year(workspace / "year.zip", args.images, args.days)
        study = create_demo()
        study.sets = study.with_role("reference", "calibration")
        study.add_source("incoming", str(workspace / "year.zip"))
        store.save(study)
        with running_app(workspace) as url:
            page = new_page(browser)
            page.set_default_timeout(3_600_000)
            bars = page.locator(".st-key-timeline-flags .bars .point")
            page.goto(f"{url}/timeline")
            bars.first.wait_for(state="attached")
            settle(page)
            print(page.locator("h2").first.inner_text())
            (server,) = (c for c in psutil.Process().children() if "ood_engine" in c.cmdline())
            page.evaluate(STOPWATCH)
            times = []
            for click in range(CLICKS):
                before = sum(server.cpu_times()[:2])
                bars.nth(args.days - 1 - 3 * click).click(force=True)
                page.wait_for_function("window.took")
                settle(page)
                spent = 1000 * (sum(server.cpu_times()[:2]) - before)
                times.append((spent, page.evaluate("window.took")))
            assert page.locator(".st-key-chosen-bar").is_visible()
    header("Images", "Rerun, ms", "Click to screen, ms")
    row(f"{args.images:,}", *(f"{milliseconds:.0f}" for milliseconds in np.median(times, axis=0)))


if __name__ == "__main__":
    main()
