"""The map: UMAP against a default umap-learn call, then the page in Chromium.

    python -m benchmarks.map [--only umap|cold|large]

umap-learn is timed warm. Its first run compiles it, for minutes, into NUMBA_CACHE_DIR.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.manifold import trustworthiness

from ood_engine.data.sources import open_images
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.projection.manifold import umap_layout
from ood_engine.storage.files import ASSETS, workspace_root
from ood_engine.workspace.study import store
from tests.browser import driver, mapping

IMAGES, LARGE = 10_000, 100_000


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def demo_features() -> tuple[Model, np.ndarray]:
    model = Model.load("demo:plain.model")
    items = open_images(sorted((ASSETS / "demo").glob("*.npz"))).items
    features = encode(model.encoder, items, cached=False).features
    return model, np.random.default_rng(0).permutation(features)[:IMAGES]


def against_default() -> None:
    import umap

    model, features = demo_features()
    points = model.outputs(features).unit.cpu().numpy()
    calls = {
        "umap-learn's default": lambda: umap.UMAP().fit_transform(points),
        "OOD Lens, with its neighbour search": lambda: umap_layout(model, features, []).xy,
    }
    print(f"| {len(points):,} x {points.shape[1]} | Seconds | Trustworthiness |\n|---|---|---|")
    for name, call in calls.items():
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            call()
            xy, seconds = timed(call)
        print(f"| {name} | {seconds:.2f} | {trustworthiness(points, xy, n_neighbors=15):.3f} |")


def click_to_picture(page: Any, url: str) -> float:
    page.goto(url)
    page.get_by_text("How unusual each image is").wait_for()  # analysed
    driver.settle(page)
    link = page.get_by_role("link", name="Map").first
    return timed(lambda: (link.click(), mapping.painted(page)))[1]


def cold() -> None:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        driver.running_app(folder, OOD_LENS_WARM_UP="0") as url,
        driver.chromium() as browser,
    ):
        seconds = click_to_picture(page := driver.new_page(browser), url)
        later = timed(page.get_by_text("describe each class's cloud").wait_for)[1]
    print("\n| The demo, nothing cached or prepared | Seconds |\n|---|---|")
    print(f"| From a click on Map to the first picture | {seconds:.2f} |")
    print(f"| From that click to UMAP | {seconds + later:.2f} |")


def large_study(folder: Path) -> None:
    """The demo's features, repeated with noise: a tenth as the reference, the rest incoming."""
    model, features = demo_features()
    rows = np.tile(features, (LARGE // IMAGES, 1))
    rows += np.random.default_rng(0).normal(0, 0.3, rows.shape) * features.std(axis=0)
    classes = model.predictions(model.outputs(features)).astype(str)
    np.savez(folder / "reference.npz", features=rows[:IMAGES], labels=classes)
    np.savez(folder / "incoming.npz", features=rows[IMAGES:])
    study = store.create("Large")
    for role in ("reference", "incoming"):
        study.add_source(role, str(folder / f"{role}.npz"))
    store.save(study)


def large() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["OOD_LENS_WORKSPACE"] = folder
        large_study(Path(folder))
        with driver.running_app(folder) as url, driver.chromium() as browser:
            page = driver.new_page(browser)
            times = {"From a click on Map to the first picture": click_to_picture(page, url)}
            sampled = page.get_by_text(f"All {LARGE:,} images are drawn")
            times["Then, until UMAP replaces it"] = timed(sampled.wait_for)[1]
            driver.settle(page)
            card = page.locator(".st-key-selected .lens-card").first
            mapping.lasso(page, 0.01, 0.1, 0.99, 0.99)
            times["From a lasso around nearly all to its gallery"] = timed(card.wait_for)[1]
            times["Repainting, for each step of a zoom"] = mapping.seconds_to_paint(page)
    print(f"\n| {LARGE:,} points, no WebGL | Seconds |\n|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} |")


if __name__ == "__main__":
    parts = {"umap": against_default, "cold": cold, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    os.environ.setdefault("NUMBA_CACHE_DIR", str(workspace_root() / "numba"))
    for part in [only] if only else parts:
        parts[part]()
