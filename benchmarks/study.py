"""Two waits in a study: for 50 new images among 10,000, and for the first Inspect with DINOv2-S.

    python -m benchmarks.study --data PATH [--only adding|inspect]

Processor seconds stand beside the clock's, since other work on the machine does not change them.
"""

import argparse
import time
from pathlib import Path

import psutil
from PIL import Image

from benchmarks.app import jittered
from benchmarks.measuring import cold_workspace, header, row, timings
from ood_engine.data.sources import open_images
from ood_engine.models.extract import encode
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import create_demo
from tests.browser.driver import chromium, new_page, running_app, settle
from tests.workspace.helpers import add, analysed

IMAGES, NEW = 10_000, 50
_READING_SECONDS = 10  # that a user spends on the first page


def adding(data: Path) -> None:
    """The demo's network, on PNG files in a folder that grows."""
    header(f"{NEW} new files in a folder of {IMAGES:,}", "Seconds", "Processor seconds")
    with cold_workspace() as workspace:
        (folder := workspace / "incoming").mkdir()
        pictures = jittered("known", IMAGES + NEW)["images"]
        files = [folder / f"{number:05}.png" for number in range(len(pictures))]

        def write(part: slice) -> None:
            for picture, file in zip(pictures[part], files[part], strict=True):
                Image.fromarray(picture.squeeze()).save(file)

        write(slice(IMAGES))
        add(study := create_demo(), "incoming", folder)
        encoder = analysed(study).analysis.model.encoder
        write(slice(IMAGES, None))
        whole = timings(lambda: analysed(study))
        own = timings(lambda: encode(encoder, open_images(files[IMAGES:]).items, cached=False))
    row("Until the verdicts are there", *(f"{seconds:.2f}" for seconds in whole))
    row("Of which, their own encoding", *(f"{seconds:.2f}" for seconds in own))


def inspect(data: Path) -> None:
    header("From the first click on Inspect to its heat map", "Seconds", "Server's processor")
    with cold_workspace() as workspace, chromium() as browser:
        study = store.create("Waste")
        add(study, "reference", data / "waste/reference/glass")
        add(study, "incoming", data / "waste/known/glass")
        with store.edit(study.id) as stored:
            stored.looking_for = "kinds"  # whose heat map is not in the cache
        analysed(study)
        for title, warm_up in (("As installed", "1"), ("With `OOD_LENS_WARM_UP=0`", "0")):
            with running_app(workspace, OOD_LENS_WARM_UP=warm_up) as url:
                (server,) = (c for c in psutil.Process().children() if "ood_engine" in c.cmdline())
                (page := new_page(browser)).goto(url)
                settle(page)
                time.sleep(_READING_SECONDS)
                while server.cpu_percent(1) > 5:  # on a busy machine it takes longer
                    pass
                before, began = sum(server.cpu_times()[:2]), time.perf_counter()
                page.get_by_role("link", name="Inspect").first.click()
                page.locator(".lens-panels img").nth(2).wait_for()
                taken = time.perf_counter() - began, sum(server.cpu_times()[:2]) - before
                row(title, *(f"{seconds:.2f}" for seconds in taken))
                page.close()
            (workspace / "patches.sqlite").unlink()


if __name__ == "__main__":
    parts = {"adding": adding, "inspect": inspect}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    for name in [args.only] if args.only else parts:
        parts[name](args.data)
